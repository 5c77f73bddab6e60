#include "passes/train/fuse_reductions.h"

#include <string>

#include "passes/editor.h"

namespace thimble {

// reduce(map{f}(x, y)) => map_reduce{f}(x, y)
absl::StatusOr<bool> FuseReductions(Graph& graph, const Target& target) {
  const auto fuse = [&](Editor& editor, const Node& node) {
    if (node.op != Op::kReduce) return kNoValue;
    const ValueId x = node.inputs[0];
    const Node* map = editor.Producer(x, Op::kMap);
    const std::string& kind = node.attributes.GetString("kind");
    if (map == nullptr || editor.UseCount(x) != 1 || editor.IsConstant(x) ||
        !IsFloat(editor.dtype(x)) || (kind != "sum" && kind != "mean" && kind != "max")) {
      return kNoValue;
    }
    Attributes attributes = node.attributes;
    attributes.Set("program", map->attributes.GetProgram("program"));
    const ValueId fused = editor.Emit(Op::kMapReduce, map->inputs, attributes);
    return editor.ok() && target.Claims(graph, *graph.producer(fused)) ? fused : kNoValue;
  };
  return Editor(graph).Run({fuse});
}

}  // namespace thimble
