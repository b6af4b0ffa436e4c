/* Fama-MacBeth: monthly cross-sections on lagged characteristics, then the mean of each slope. */
proc import datafile='stocks.csv' out=stocks dbms=csv replace; run;
proc sort data=stocks; by permno date; run;

data signals;
  set stocks;
  by permno;
  size = log(lag(abs(prc) * shrout));
  reversal = lag(ret);
  if first.permno or intck('month', lag(date), date) ne 1 then call missing(size, reversal);
run;

%macro fama_macbeth(data=, y=, x=, by=date);
  %local i name;
  proc sort data=&data out=_sorted; by &by; run;
  proc reg data=_sorted outest=_slopes noprint;
    where nmiss(%sysfunc(tranwrd(&x, %str( ), %str(,)))) = 0;
    by &by;
    model &y = &x;
  quit;
  %let i = 1;
  %do %while(%scan(&x, &i) ne );
    %let name = %scan(&x, &i);
    title "Mean slope of %upcase(&name)";
    proc reg data=_slopes;
      model &name = ;
    quit;
    %let i = %eval(&i + 1);
  %end;
  proc datasets lib=work nolist; delete _sorted _slopes; quit;
%mend;

%fama_macbeth(data=signals, y=ret, x=size reversal)
