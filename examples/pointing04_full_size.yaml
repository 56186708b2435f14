# The paper's network, briefly trained on Pointing'04, to see what each runtime loses: read model/runtimes.json.
#   gazeflow run examples/pointing04_full_size.yaml --set data.path=.../pointing04/labels.csv
recipe: fiud
data: face_table
student: {size: 224}
train: {epochs: 4}
distillation: {stage2: {epochs: 2}, degraded_copies: 1}
baselines: []
