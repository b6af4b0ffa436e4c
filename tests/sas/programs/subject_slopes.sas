/* Two-stage analysis of repeated measures: each subject's slope, then precision-weighted slopes by arm. */
proc import datafile='subjects.csv' out=subjects dbms=csv replace; run;
proc import datafile='visits.csv' out=visits dbms=csv replace; run;

proc sql;
  create table eligible as
  select id, n(sbp) as measured
  from visits
  group by id
  having calculated measured ge 4;

  create table series as
  select v.* from visits v join eligible e on v.id = e.id
  order by id, visit;
quit;

ods output ParameterEstimates=estimates;
proc reg data=series plots=none;
  by id;
  model sbp = visit;
quit;

%macro compare(covariates, weighted=no);
  proc sql;
    create table slopes as
    select s.*, e.estimate as slope, 1 / (1 + e.stderr ** 2) as precision,
           case when s.arm = 'active' then 1 else 0 end as treated
    from estimates(where=(variable = 'visit')) e left join subjects s on e.id = s.id;
  quit;
  proc reg data=slopes;
    %if %upcase(&weighted) = YES %then %str(weight precision;);
    model slope = treated %if %length(&covariates) > 0 %then &covariates;;
  quit;
%mend;

%compare()
%compare(age bmi, weighted=yes)
