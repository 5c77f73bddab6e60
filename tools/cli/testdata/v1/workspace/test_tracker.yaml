"459c18afa548ed8b":
  schema: 1
  framework: "f"
  channel: "FINAL"
  build_type: "OTB"
  version: ""
  tests:
    "a": ["aa291dcb5c05176c"]
