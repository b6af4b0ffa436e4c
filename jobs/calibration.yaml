# yaml-language-server: $schema=../procreg/job/schema.json
# A QC lab's nightly job: a weighted curve for each analyte, its unknowns, and rules that set the exit status.
title: Calibration curves
footnote: Simulated data
data:
  path: data/calibration.csv # has a preamble, semicolons and decimal commas
  missing: ['<LOQ']
where: Conc is null or Conc > 0 # keeps the unknowns, which have no Conc, and excludes the blanks
derive:
  w: 1 / power(Conc, 2)
by: Analyte
id: Vial
weight: w
model: Area = Conc
options:
  calibration:
    sample: Vial # the injections from one vial are replicates
plots: [calibration, deviations]
checks:
  linear:
    table: FitStatistics
    require: RSquare >= 0.995
  accurate: # every standard within 15%
    table: BackCalculation
    require: abs(PercentDeviation) <= 15
    # Or 75% of the standards within 15%, and 20% at the lowest level:
    # require: avg(abs(PercentDeviation) <= case when Nominal = min(Nominal) then 20 else 15 end) >= 0.75
  complete: # a standard under the LOQ must not pass unseen
    table: NObs
    require: NObsUsed >= 8
  caffeine_present: # fails if the export has no such analyte
    table: NObs
    where: Analyte = 'Caffeine'
    require: NObsUsed > 0
report:
  signoff: [Prepared by, Reviewed by]
