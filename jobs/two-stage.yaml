# yaml-language-server: $schema=../procreg/job/schema.json
# The spread of food spending grows with its level. A first fit estimates that level, and so gives the weights.
title: Food spending by income, with weights from a first fit
footnote: 'Data: Engel, from Koenker and Bassett (1982), public domain'
steps:
  unweighted:
    data: data/engel.csv
    keep: [income, foodexp]
    model: foodexp = income
    plots: [residualbypredicted]
  weighted:
    data: {step: unweighted, table: OutputStatistics}
    derive:
      w: 1 / power(PredictedValue, 2)
    weight: w
    model: foodexp = income
    options: [clb]
    plots: [rstudentbypredicted]
