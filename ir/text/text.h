// The text form of a graph.
//
//   input %x: f32[batch, 3]                        # The label is the input's name.
//   %w = constant {value=weight "w" f32[3, 2] [1, 2, 3, 4, 5, 6]}
//   %y = matmul(%x, %w) : f32[batch, 2]            # A type is optional, and checked if given.
//   %z = add(%y, f32[1, 2] [0.5, -1])              # A map of one instruction, and a constant.
//   %r = map(%z, f32[] 0) {program=max(neg($0), $1)}
//   %s = reduce(%r) {kind=sum, axes=[1]} from ["total" ReduceSum] names ["sum:0"]
//   output "s" %s
//
// White space is free, and `#` starts a comment. Below, `x?` is optional and `x,*` is a list.
//
//   statement  = "input" label ":" type names?
//              | label "=" op ("(" operand,* ")")? ("{" (key "=" attribute),* "}")? (":" type)?
//                    (names | "from" "[" (name name),* "]" | "after" "[" label,* "]"
//                     | "role" ("forward" | "gradient" | "update"))*
//              | "output" name label ("updates" label)?
//              | "require" size "==" size ("for" name)?
//              | "weights_read" "[" name,* "]"
//   op         = the name of an Op | scalar_op
//   scalar_op  = the name of a ScalarOp | "cast" "<" dtype ">"
//   operand    = label | constant
//   label      = "%" (name | digits)
//   name       = an identifier | a string in double quotes, with C escapes
//   names      = "names" "[" (name ("[" axis,* "]")?),* "]"
//   type       = dtype "[" size,* "]"
//   size       = what Dim::Parse reads, such as 2*batch + 1
//   attribute  = integer | float | name | "[" integer,* "]" | "[" size,* "]" | program | constant
//              | "{" statement* "}"
//   program    = (("$" name "=")? call ";")* call
//   call       = scalar_op "(" ("$" digits | "$" name | call),* ")"
//   constant   = type elements | "weight" name type (elements | "file" name "at" offset)
//   elements   = "[" element,* "]" | element | "random" "(" seed ")"
//   element    = a number | "nan" | "inf" | "-inf" | "true" | "false" | "0x" and a float's bits
//
// The op table says which kind each attribute is. Nothing broadcasts or converts beyond what the op
// table allows. In a program `$0`, `$1`... are the inputs, and in an epilogue `$0` is the op's
// result. Elements stand in row-major order; a lone one fills the tensor, and `random` draws floats
// from -1 to 1.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace thimble {

struct PrintOptions {
  // Whether to print nodes' origins, values' names and requirements' sources. Without them, two
  // graphs of the same structure print alike.
  bool provenance = true;
};

// Labels an input with its name, and the nodes' results %0, %1... in order. ParseGraph reads back
// the same graph, bit for bit, provided that each weight's source is named by the path of a file.
std::string PrintGraph(const Graph& graph, const PrintOptions& options = {});

// One `attribute` of the grammar.
std::string PrintAttribute(const Attribute& value);

// An error starts with `line:column`. Opens the files that weights name, with relative paths
// resolved from `folder`. Calls nest at most kMaxScalarInstructions deep, and a constant that the
// text does not list element by element holds at most 2^24.
absl::StatusOr<Graph> ParseGraph(std::string_view text, const std::string& folder = "");

}  // namespace thimble
