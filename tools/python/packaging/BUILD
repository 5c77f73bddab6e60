# Makes the wheel, and lets pip have it made.

package(default_visibility = ["//tools/python:__pkg__"])

exports_files([
    "make_wheel.py",
    "private_libraries.py",
    "thimble_build.py",
])
