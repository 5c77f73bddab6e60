# Models with narrow weights beside the same ones in f32. MODELS is a folder that
# tools/models/export_narrow.py has filled; give it with `--set MODELS=DIR`.
title: Narrow weights
track: true
variables:
  MODELS:
  THREADS: 2
  REPEAT: 3
  SECONDS: 1
  TURNS: 20
defaults:
  threads: ${THREADS}
  repeat: ${REPEAT}
  seconds: ${SECONDS}
  turns: ${TURNS}
  warmup: 0.02
  # tools/models/check_narrow.py holds each model to a tolerance of its own.
  tolerance: 6e-2
matrix:
  frameworks: [thimble, onnxruntime]
  model: ${MODELS}/{name}.narrow/model.onnx
  inputs: ${MODELS}/{name}.narrow/inputs.npz
  outputs: ${MODELS}/{name}.narrow/outputs.npz
  models:
    - name: minilm_f32
    - name: minilm_f16
    - name: minilm_int8
    - name: minilm_nbits
    - name: minilm_int4
    - name: resnet18_f32
    - name: resnet18_f16
    - name: resnet18_qlinear
    - name: resnet18_qdq
