/* Last observation carried forward, and the change in blood pressure by arm. */
proc import datafile='subjects.csv' out=subjects dbms=csv replace; run;
proc import datafile='visits.csv' out=visits dbms=csv replace; run;
proc sort data=subjects; by id; run;
proc sort data=visits; by id visit; run;

data endpoint;
  set visits;
  by id;
  retain baseline last_sbp;
  if first.id then do;
    baseline = sbp;
    last_sbp = .;
    measured = 0;
  end;
  if sbp ne . then do;
    last_sbp = sbp;
    measured + 1;
  end;
  if last.id and measured > 1 then output;
  keep id baseline last_sbp measured;
run;

data analysis;
  merge subjects(in=enrolled) endpoint(in=followed);
  by id;
  if enrolled and followed;
  change = last_sbp - baseline;
  select (upcase(arm));
    when ('ACTIVE') treated = 1;
    when ('PLACEBO') treated = 0;
    otherwise delete;
  end;
run;

proc reg data=analysis;
  'Primary analysis': model change = treated baseline / clb;
  output out=diagnostics r=residual;
quit;

proc univariate data=diagnostics normal;
  var residual;
  qqplot residual;
run;
