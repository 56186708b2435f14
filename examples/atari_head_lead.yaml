# Predicting ahead from pixels and a tracker's recent gaze. Each variant is scored beside `gaze_stays`.
#   gazeflow ablate examples/atari_head_lead.yaml --set data.path=.../atari_head/recordings.csv
extends: atari_head.yaml
split: {folds: 3}
inputs: [{type: motion, channels: 8}, gaze]
mask: causal
loss: {terms: [{type: likelihood, weight: 8}]}
ablate:
  vary:
    lead: [0.1, 0.3, 1.0]
  seeds: [42, 123]
