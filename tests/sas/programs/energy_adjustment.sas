/* Nutrient intake adjusted for energy by the residual method, with age centred through a macro variable. */
proc import datafile='subjects.csv' out=subjects dbms=csv replace; run;

proc sql noprint;
  select mean(age), max(energy) into :mean_age, :max_energy from subjects;
quit;
%put NOTE: mean age is &mean_age;

data cohort;
  set subjects;
  where energy < &max_energy - 1;
  centred_age = age - &mean_age;
  log_energy = log(energy);
  log_sodium = log(sodium);
  log_fibre = log(fibre);
run;

proc reg data=cohort noprint;
  model log_sodium log_fibre = log_energy;
  output out=adjusted r=sodium_residual fibre_residual;
quit;

proc means data=cohort noprint;
  var log_sodium;
  output out=overall mean= median= / autoname;
run;

data final;
  if _n_ = 1 then set overall;
  set adjusted;
  sodium_adjusted = exp(sodium_residual + log_sodium_mean);
  high_sodium = log_sodium > log_sodium_median;
run;

proc reg data=final;
  model bmi = sodium_adjusted fibre_residual high_sodium centred_age;
quit;
