/* Discretionary accruals: the residuals of yearly Jones models, explained by leverage. */
%include 'winsorize.sas';
proc import datafile='firms.csv' out=firms dbms=csv replace; run;
proc sort data=firms nodupkey; by gvkey fyear; run;

proc sql;
  create table scaled as
  select now.*, (now.ib - now.oancf) / past.at as accruals, (now.sale - past.sale) / past.at as growth,
         1 / past.at as inverse_assets
  from firms now left join firms past on now.gvkey = past.gvkey & now.fyear = past.fyear + 1
  where calculated accruals ne . and not (6000 <= now.sic <= 6999);
quit;

%winsorize(inset=scaled, outset=trimmed, by=fyear, vars=accruals growth, percent=10)

proc reg data=trimmed noprint;
  by fyear;
  model accruals = inverse_assets growth;
  output out=jones r=discretionary;
quit;

data jones;
  set jones;
  magnitude = abs(discretionary);
  leverage = sum(dltt, dlc, 0) / at;
run;

proc reg data=jones;
  model magnitude = leverage;
quit;
