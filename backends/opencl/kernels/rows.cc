// Softmax, and normalisation and its gradient, over the last axis.
#include <vector>

#include "backends/opencl/kernels/launch_builder.h"
#include "backends/opencl/kernels/planner.h"

namespace thimble::opencl {
namespace {

// `own` inputs come before the epilogue's.
void AddRows(Planner& planner, bool is_norm, int own) {
  const int streams = static_cast<int>(planner.inputs().size());
  const std::vector<Layout::Axis> axes = AxesOf(planner.result().shape, planner.inputs());
  const Layout rows(streams, absl::MakeConstSpan(axes).first(axes.size() - 1));
  const Layout columns(streams, {axes.back()});
  const int width = planner.ChooseWidth(columns, Ints(own, 1), rows.count() * columns.count());
  const Team team = planner.ChooseTeam(columns.count() / width, /*neighbours=*/1);

  LaunchBuilder launch(planner, is_norm ? "norm" : "softmax", width);
  launch.Include("rows.cl");
  if (own == 2) launch.Define("GRADIENT");
  if (planner.attributes().GetFlag("center")) launch.Define("CENTERS");
  if (is_norm) launch.AddEpilogue(columns);
  for (const Array& input : planner.inputs().first(own)) launch.Add(input);
  launch.Add(planner.result());
  launch.Add(rows);
  launch.Add(columns.InVectors(width));
  launch.Add(team);
  if (is_norm) launch.AddFloat(planner.attributes().GetFloat("epsilon"));
  launch.RunGroups(team.GroupsFor(rows.count()));
}

}  // namespace

void PlanSoftmax(Planner& planner) { AddRows(planner, /*is_norm=*/false, /*own=*/1); }
void PlanNorm(Planner& planner) { AddRows(planner, /*is_norm=*/true, /*own=*/1); }
void PlanNormGrad(Planner& planner) { AddRows(planner, /*is_norm=*/true, /*own=*/2); }

}  // namespace thimble::opencl
