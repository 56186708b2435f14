# FIUD on real photos: Pointing'04 (Gourier, Hall and Crowley, 2004) as a face table.
#   gazeflow ablate examples/pointing04.yaml --set data.path=.../pointing04/labels.csv
recipe: fiud
data: face_table
student: {size: 64}
ablate:
  seeds: [1, 2, 3]   # Neighbouring seeds share ensemble members, which halves the time.
