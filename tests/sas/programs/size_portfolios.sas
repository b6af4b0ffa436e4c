/* Value-weighted size terciles, and the CAPM alpha of small minus big. */
proc import datafile='stocks.csv' out=stocks dbms=csv replace; run;
proc import datafile='factors.csv' out=factors dbms=csv replace; run;

proc sort data=stocks; by permno date; run;
data weights;
  set stocks;
  by permno;
  lag_me = lag(abs(prc) * shrout);
  if first.permno then lag_me = .;
  month = intnx('month', date, 0, 'beginning');
  if lag_me > 0 and ret > .z;
  format month yymmdd10.;
run;

proc sort data=weights; by month; run;
proc rank data=weights out=ranked groups=3;
  by month;
  var lag_me;
  ranks tercile;
run;

proc summary data=ranked nway;
  class month tercile;
  var ret;
  weight lag_me;
  output out=portfolios mean=vwret;
run;

data spread;
  merge portfolios(where=(tercile=0) rename=(vwret=small))
        portfolios(where=(tercile=2) rename=(vwret=big))
        factors(keep=month mktrf);
  by month;
  hedge = small - big;
run;

ods rtf file='spread.rtf';
proc reg data=spread;
  model hedge = mktrf / dw;
quit;
ods rtf close;
