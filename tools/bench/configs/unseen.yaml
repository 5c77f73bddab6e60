# Models that nothing was tuned on. MODELS is a folder that `tools/models/export.py DIR unseen` has
# filled; give it with `--set MODELS=DIR`.
title: Other families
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
    - name: convnext_small
    - name: mobilenet_v3_large
    - name: regnet_x_1_6gf
    - name: efficientnet_v2_s
    - name: swin_v2_t
    - name: mpnet_base
    - name: t5_small_encoder
    - name: llama_135m
