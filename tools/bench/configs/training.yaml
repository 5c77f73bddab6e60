# A training step against PyTorch's. MODELS is a folder that tools/models/timed_training.py has
# filled, and PYTHON is the Python that ran it; give both with `--set`.
title: A training step
track: true
metrics: [latency, added_memory, memory]
variables:
  MODELS:
  PYTHON:
  THREADS: 2
  REPEAT: 3
  STEPS: 5
defaults:
  threads: ${THREADS}
  repeat: ${REPEAT}
  iterations: ${STEPS}
  tolerance: 2e-3
  train: {labels: labels, lr: 1e-4, momentum: 0.9}
frameworks:
  pytorch:
    python: ${PYTHON}
    environment: {PYTHONPATH: ../../models, PYTHONDONTWRITEBYTECODE: 1}
matrix:
  frameworks: [thimble, pytorch]
  model: ${MODELS}/{name}/model.onnx
  inputs: ${MODELS}/{name}/timed.npz
  torch_model: "timed_training:{name}"
  models:
    - {name: resnet18, batch: 16}
    # At the rate above, PyTorch's own two layouts part by more than the tolerance in three steps.
    - {name: resnet50, batch: 8, train: {labels: labels, lr: 1e-5, momentum: 0.9}}
    - {name: minilm, batch: 16}
