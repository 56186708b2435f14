# The comparison behind the default method. Read its metrics that end in _val.
#   gazeflow ablate examples/pointing04_choices.yaml --set data.path=DEGRADED/labels.csv
extends: pointing04.yaml
data: {crop: none}
baselines: [nll]
distillation: {degraded_copies: 0}
ablate:
  variants:
    paper: {}
    rank_errors: {distillation.loss.rank_errors: 1}
    likelihood: {distillation.loss.likelihood: 0.5}
    model_factors: {distillation.model_factors: true}
    copies: {distillation.degraded_copies: 2}
    copies, rank_errors: {distillation: {degraded_copies: 2, loss: {rank_errors: 1}}}
    copies, augment: &augmented {distillation.degraded_copies: 2, augment.degrade: {}}
    copies, augment, rank_errors: {<<: *augmented, distillation.loss.rank_errors: 1}
    copies, augment, likelihood: {<<: *augmented, distillation.loss.likelihood: 0.5}
    copies, augment, model_factors, teach: &taught
      {<<: *augmented, distillation.model_factors: true, distillation.without_face: teach}
    everything: {<<: *taught, distillation.loss: {rank_errors: 1, likelihood: 0.5}}
  seeds: [42, 123]
