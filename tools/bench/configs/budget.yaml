# Thimble under a memory budget against Thimble without one. MODELS is a folder that
# tools/models/export.py has filled; give it with `--set MODELS=DIR`. `memory_limit` fails a process
# that passes its budget, as seen from outside.
title: Under a memory budget
track: true
metrics: [latency, memory]
variables:
  MODELS:
  EXPORTER: torchscript
  THREADS: 2
  REPEAT: 3
  SECONDS: 2
  TURNS: 10
defaults:
  threads: ${THREADS}
  repeat: ${REPEAT}
  seconds: ${SECONDS}
  turns: ${TURNS}
  warmup: 0.02
frameworks:
  budgeted: {adapter: thimble}
  unbudgeted: {adapter: thimble}
tests:
  - name: gpt2_prefill.budgeted
    framework: budgeted
    label: gpt2_prefill
    model: ${MODELS}/gpt2_prefill.${EXPORTER}/model.onnx
    inputs: ${MODELS}/gpt2_prefill.${EXPORTER}/inputs.npz
    outputs: ${MODELS}/gpt2_prefill.${EXPORTER}/outputs.npz
    memory_budget: 96MiB
    memory_limit: 96MiB
  - name: gpt2_prefill.unbudgeted
    framework: unbudgeted
    label: gpt2_prefill
    model: ${MODELS}/gpt2_prefill.${EXPORTER}/model.onnx
    inputs: ${MODELS}/gpt2_prefill.${EXPORTER}/inputs.npz
    outputs: ${MODELS}/gpt2_prefill.${EXPORTER}/outputs.npz
  - name: bert_base.budgeted
    framework: budgeted
    label: bert_base
    model: ${MODELS}/bert_base.${EXPORTER}/model.onnx
    inputs: ${MODELS}/bert_base.${EXPORTER}/inputs.npz
    outputs: ${MODELS}/bert_base.${EXPORTER}/outputs.npz
    memory_budget: 64MiB
    memory_limit: 64MiB
  - name: bert_base.unbudgeted
    framework: unbudgeted
    label: bert_base
    model: ${MODELS}/bert_base.${EXPORTER}/model.onnx
    inputs: ${MODELS}/bert_base.${EXPORTER}/inputs.npz
    outputs: ${MODELS}/bert_base.${EXPORTER}/outputs.npz
  - name: vit_b_16.budgeted
    framework: budgeted
    label: vit_b_16
    model: ${MODELS}/vit_b_16.${EXPORTER}/model.onnx
    inputs: ${MODELS}/vit_b_16.${EXPORTER}/inputs.npz
    outputs: ${MODELS}/vit_b_16.${EXPORTER}/outputs.npz
    memory_budget: 64MiB
    memory_limit: 64MiB
  - name: vit_b_16.unbudgeted
    framework: unbudgeted
    label: vit_b_16
    model: ${MODELS}/vit_b_16.${EXPORTER}/model.onnx
    inputs: ${MODELS}/vit_b_16.${EXPORTER}/inputs.npz
    outputs: ${MODELS}/vit_b_16.${EXPORTER}/outputs.npz
