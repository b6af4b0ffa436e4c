/* Three-factor alphas of each stock, and their cross-section on average size. */
options nodate nonumber ls=120 mprint;
%let first_year = 2019;
%let factors = mktrf smb hml;

%macro load(name);
  proc import datafile="&name..csv" out=&name dbms=csv replace;
    guessingrows=max;
  run;
%mend load;
%load(stocks)
%load(factors)

proc sql;
  create table panel as
  select a.permno, a.date, a.ret - b.rf as exret label='Excess return', abs(a.prc) * a.shrout as me,
         b.mktrf, b.smb, b.hml
  from stocks(where=(ret is not missing)) as a
    inner join factors as b on year(a.date) = year(b.month) and month(a.date) = month(b.month)
  where year(a.date) >= &first_year and a.shrcd in (10, 11)
  order by a.permno, a.date;
quit;

proc reg data=panel outest=alphas(rename=(intercept=alpha)) edf noprint;
  by permno;
  model exret = &factors;
quit;

proc means data=panel noprint;
  by permno;
  var me;
  output out=sizes(drop=_type_ _freq_) mean=average_me;
run;

data cross_section;
  merge alphas(in=fitted keep=permno alpha mktrf _edf_) sizes;
  by permno;
  if fitted and _edf_ >= 15;
  size = log(average_me);
run;

title "Alphas since &first_year";
proc reg data=cross_section;
  model alpha = size mktrf / white;
quit;
