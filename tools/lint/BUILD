# Runs clang-tidy as part of the build, so that its results are cached: `--config=tidy`.

exports_files(["tidy.sh"])
