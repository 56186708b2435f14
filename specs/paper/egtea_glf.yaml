# The paper's Table 5.
# gazeflow ablate specs/paper/egtea_glf.yaml --set data.path=FOLDER
extends: egtea.yaml
baselines: []
ablate:
  vary:
    glf: [dot, cross_attention]
  seeds: [42, 123, 456]
