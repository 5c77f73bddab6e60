# Start-up from an ONNX file, and from each framework's own compiled form, with the files in the
# page cache. MODELS is a folder that tools/models/export.py has filled; give it with
# `--set MODELS=DIR`.
title: Start-up
track: true
metrics: [startup, memory, latency]
variables:
  MODELS:
  EXPORTER: torchscript
  THREADS: 2
  REPEAT: 3
defaults:
  threads: ${THREADS}
  repeat: ${REPEAT}
  iterations: 5
  warmup: 0
frameworks:
  thimble-export: {adapter: thimble, precompile: true}
  onnxruntime-ort: {adapter: onnxruntime, precompile: true}
  openvino-cache: {adapter: openvino, precompile: true}
matrix:
  frameworks: [thimble-export, thimble, onnxruntime-ort, onnxruntime, openvino-cache, openvino]
  model: ${MODELS}/{name}.${EXPORTER}/model.onnx
  inputs: ${MODELS}/{name}.${EXPORTER}/inputs.npz
  outputs: ${MODELS}/{name}.${EXPORTER}/outputs.npz
  models:
    - name: resnet50
    - name: bert_base
