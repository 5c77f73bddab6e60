"""Turns text files into C++."""

def embed_files(name, function, srcs):
    """Writes NAME.cc, which defines a function of embedded.h.

    Args:
      name: The rule's name.
      function: The function to define.
      srcs: Its files.
    """
    native.genrule(
        name = name,
        srcs = srcs,
        outs = [name + ".cc"],
        cmd = """{
          echo '#include "tools/bench/embedded.h"'
          echo 'thimble::EmbeddedFiles thimble::%s() { return {'
          for file in $(SRCS); do
            printf '{"%%s", R"embedded(' "$${file##*/}"
            cat "$$file"
            echo ')embedded"},'
          done
          echo '}; }'
        } > $@""" % function,
    )
