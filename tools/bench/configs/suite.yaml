# The model suite against ONNX Runtime and OpenVINO. MODELS is a folder that tools/models/export.py
# has filled; give it with `--set MODELS=DIR`.
title: The model suite
track: true
variables:
  MODELS:
  EXPORTER: torchscript
  THREADS: 2
  REPEAT: 3
  SECONDS: 1
  TURNS: 12
defaults:
  threads: ${THREADS}
  repeat: ${REPEAT}
  seconds: ${SECONDS}
  turns: ${TURNS}
  warmup: 0.02
# Thimble is held to 1e-4 of PyTorch. The peers promise no such bound; this still catches 16 bits.
frameworks:
  onnxruntime: {tolerance: 1e-3}
  openvino: {tolerance: 1e-3}
matrix:
  frameworks: [thimble, onnxruntime, openvino]
  model: ${MODELS}/{name}.${EXPORTER}/model.onnx
  inputs: ${MODELS}/{name}.${EXPORTER}/inputs.npz
  outputs: ${MODELS}/{name}.${EXPORTER}/outputs.npz
  models:
    - name: resnet18
    - name: resnet50
    - name: mobilenet_v2
    - name: efficientnet_b0
    - name: vit_b_16
    - name: minilm
    - name: bert_base
    - name: gpt2_prefill
    - name: gpt2_decode
