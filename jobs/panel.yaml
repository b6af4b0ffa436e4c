# yaml-language-server: $schema=../procreg/job/schema.json
# One panel regression under three specifications, with their coefficients side by side.
title: Returns and value
footnote: 'Data: simulated monthly returns'
data: data/returns.csv
options: {cluster: stock}
plots: none
models:
  pooled: ret = value market
  stocks:
    model: ret = value market
    options: {absorb: stock}
  both:
    model: ret = value
    options: {absorb: [stock, month], cluster: [stock, month]}
