# What does each part of FIUD contribute? The ablation that the paper leaves undone.
extends: fiud.yaml
baselines: []
ablate:
  variants:
    full: {}
    no ranking: {distillation.loss.rank: 0}
    no distillation: {distillation.loss.distill: 0}
    no warm-up: {distillation.stage1.epochs: 0}
    no gaze loss: {distillation.loss.gaze: 0}
    no degraded copies: {distillation.degraded_copies: 0}
  seeds: [42, 123, 456]
