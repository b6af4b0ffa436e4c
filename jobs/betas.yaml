# yaml-language-server: $schema=../procreg/job/schema.json
# A market beta for each stock and month, from the last 24 months.
title: Rolling betas
footnote: 'Data: simulated monthly returns'
data: data/returns.csv
where: stock in ('S01', 'S02', 'S03')
by: stock
window: {order: month, size: 24, min_rows: 18}
model: ret = market
