# yaml-language-server: $schema=../procreg/job/schema.json
# One fit across the firms for each year. The estimate is the mean of the 20 yearly ones, with its standard error.
title: Investment by value and capital, by the Fama-MacBeth method
footnote: 'Data: Grunfeld, as recreated by Kleiber and Zeileis (2008), public domain'
steps:
  yearly:
    data: data/grunfeld.csv
    by: year
    model: invest = value capital
    options: [noprint]
  average:
    data: {step: yearly, table: ParameterEstimates}
    derive:
      term: Variable
      slope: Estimate
    by: term
    model: slope =
    options: [clb]
    plots: none
