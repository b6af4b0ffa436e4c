/* A library of macros, for %INCLUDE. */
%macro winsorize(inset=, outset=, by=, vars=, percent=5);
  %local count i;
  %let count = %sysfunc(countw(&vars));
  %if &count = 0 %then %goto exit;
  %do i = 1 %to &count;
    %local var&i;
    %let var&i = %scan(&vars, &i, %str( ));
  %end;
  proc sort data=&inset out=_input; by &by; run;
  proc univariate data=_input noprint;
    by &by;
    var &vars;
    output out=_limits pctlpts=&percent %eval(100 - &percent) pctlpre=%do i = 1 %to &count; &&var&i.._ %end;;
  run;
  data &outset;
    merge _input _limits;
    by &by;
    array values{*} &vars;
    array lows{*} %do i = 1 %to &count; &&var&i.._&percent %end;;
    array highs{*} %do i = 1 %to &count; &&var&i.._%eval(100 - &percent) %end;;
    do _i = 1 to dim(values);
      if not missing(values{_i}) then values{_i} = min(highs{_i}, max(lows{_i}, values{_i}));
    end;
    drop _i;
  run;
%exit:
%mend winsorize;
