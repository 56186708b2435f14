# The paper's Table 6.
# gazeflow ablate specs/paper/egtea_attention.yaml --set data.path=FOLDER
extends: egtea.yaml
baselines: []
ablate:
  vary:
    temporal: [divided, joint, gru]
  seeds: [42, 123, 456]
