# A framework that is not built in joins by its command: here, OpenCV's dnn module. PYTHON must have
# the package opencv-python-headless.
title: Thimble beside OpenCV
track: true
variables:
  MODEL: ../../examples/digits.onnx
  PYTHON: python3
frameworks:
  opencv:
    version_command: ["${PYTHON}", -c, "import cv2; print(cv2.__version__)"]
    command: ["${PYTHON}", run_opencv.py, "{model}", "{inputs}", "{outputs}", "{threads}"]
matrix:
  frameworks: [thimble, opencv]
  models: ["${MODEL}"]
  threads: 2
