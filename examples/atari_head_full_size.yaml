# The paper's network, briefly trained on Atari-HEAD, to see what each runtime loses: read model/runtimes.json.
#   gazeflow run examples/atari_head_full_size.yaml --set data.path=.../atari_head/recordings.csv
recipe: ego
data: video_table
encoder: dinov2
loss: {burn_in: 0}
train: {epochs: 3, batch_size: 1, lr: 2.0e-4, warmup_epochs: 0.1}
