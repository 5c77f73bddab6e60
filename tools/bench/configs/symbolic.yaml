# Thimble with symbolic sizes against Thimble with the same sizes fixed. MODELS is a folder that
# `tools/models/export.py DIR scaled` has filled; give it with `--set MODELS=DIR`.
title: Symbolic sizes
track: true
variables:
  MODELS:
  EXPORTER: torchscript
  THREADS: 2
  REPEAT: 3
  SECONDS: 1
  TURNS: 30
defaults:
  threads: ${THREADS}
  repeat: ${REPEAT}
  seconds: ${SECONDS}
  turns: ${TURNS}
  warmup: 0.02
frameworks:
  symbolic: {adapter: thimble, max_dims: {batch: 16, sequence: 512}}
  fixed: {adapter: thimble}
matrix:
  frameworks: [symbolic, fixed]
  model: ${MODELS}/{name}.${EXPORTER}/model.onnx
  inputs: ${MODELS}/{name}.${EXPORTER}/inputs.npz
  outputs: ${MODELS}/{name}.${EXPORTER}/outputs.npz
  models:
    - name: resnet18_symbolic
    - name: mobilenet_v2_symbolic
    - name: minilm_symbolic
    - name: gpt2_prefill_symbolic
