# Models of the suite at batch 16 and at 512 tokens. MODELS is a folder that
# `tools/models/export.py DIR scaled` has filled; give it with `--set MODELS=DIR`.
title: Other sizes
track: true
variables:
  MODELS:
  EXPORTER: torchscript
  THREADS: 2
  REPEAT: 3
  SECONDS: 1
  TURNS: 4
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
    - name: resnet50_batch16
    - name: mobilenet_v2_batch16
    - name: minilm_batch16
    - name: minilm_512
    - name: bert_base_512
    - name: gpt2_prefill_512
