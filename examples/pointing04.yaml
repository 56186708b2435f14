# FIUD on real photos: Pointing'04 (Gourier, Hall and Crowley, 2004) as a face table.
#   gazeflow ablate examples/pointing04.yaml --set data.path=.../pointing04/labels.csv
extends: ../specs/fiud.yaml
data: face_table
ablate:
  seeds: [42, 123, 456]
