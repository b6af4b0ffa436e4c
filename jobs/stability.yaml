# yaml-language-server: $schema=../procreg/job/schema.json
# The shelf life of a product from three batches, after ICH Q1E.
title: Stability study
footnote: Simulated data
data: data/stability.csv
labels:
  Potency: Assay (% of label claim)
model: Potency = Month
options:
  stability: {batch: Batch, lower: 95}
plots: stability
checks:
  supports_24_months:
    table: ShelfLife
    require: ShelfLife >= 24
report:
  signoff: [Prepared by, Reviewed by]
