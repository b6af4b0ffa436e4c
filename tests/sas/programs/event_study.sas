/* Market-model abnormal returns in the three months from each event, explained by the surprise. */
proc import datafile='stocks.csv' out=stocks dbms=csv replace; run;
proc import datafile='factors.csv' out=factors dbms=csv replace; run;

data events;
  input permno announced :date9. surprise;
  datalines;
10001 15MAR2020 0.8
10002 02JUN2020 -1.1
10003 20JAN2020 0.3
10004 11SEP2020 1.9
10005 28FEB2020 -0.4
10006 07JUL2020 0.1
;

proc sql;
  create table windows as
  select e.permno, e.surprise, intck('month', e.announced, s.date) as event_month, s.ret, f.mktrf
  from events e, stocks s, factors f
  where e.permno = s.permno and f.month = intnx('month', s.date, 0)
    and calculated event_month between -12 and 2
  order by 1, 3;
quit;

data estimation event;
  set windows;
  if event_month < 0 then output estimation;
  else output event;
run;

proc reg data=estimation outest=market_model(keep=permno intercept mktrf rename=(mktrf=beta)) noprint;
  by permno;
  model ret = mktrf;
quit;

data cumulative;
  merge event market_model;
  by permno;
  if first.permno then car = 0;
  car + (ret - intercept - beta * mktrf);
  if last.permno;
run;

proc reg data=cumulative;
  model car = surprise;
quit;
