workspace(name = "thimble")

load("//third_party:repositories.bzl", "thimble_repositories")

thimble_repositories()
