/* Wide counts reshaped to county-years, and a weighted trend in the log rate with a prediction for next year. */
proc import datafile='counties.csv' out=counties dbms=csv replace; run;

data county_years;
  set counties;
  array cases{2018:2021} cases2018-cases2021;
  do year = 2018 to 2021;
    count = cases{year};
    if count > 0 then output;
  end;
  keep county population smoking year count;
run;

proc sql;
  create table rates as
  select *, log(1e5 * count / population) as log_rate, smoking - mean(smoking) as excess_smoking
  from county_years
  group by year
  having count(*) > 5;

  create table stable as
  select * from rates
  where county not in (select county from counties where population < 20000);
quit;

data future;
  year = 2022;
  count = 1;
  do excess_smoking = -5, 0, 5;
    output;
  end;
run;

data stacked;
  set stable future;
  trend = year - 2018;
run;

proc reg data=stacked;
  weight count;
  model log_rate = trend excess_smoking / clm;
quit;
