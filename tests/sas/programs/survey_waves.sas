/* Two survey waves pooled, with refusal codes set to missing and the scale standardized within each wave. */
%macro read_waves(last);
  %do wave = 1 %to &last;
    data wave&wave;
      infile "wave&wave..csv" dsd firstobs=2 truncover;
      input id age q1-q4 bmi;
    run;
  %end;
%mend;
%read_waves(2)

data pooled;
  set wave1(in=is_first) wave2;
  wave = 2 - is_first;
  array items q1-q4;
  do over items;
    if items in (7, 9) then items = .;
  end;
  if n(of q1-q4) >= 3 then distress = mean(of items[*]);
  array band[3] young middle old;
  array limits[3] _temporary_ (40 60 200);
  do i = 1 to 3;
    band[i] = 0;
  end;
  band[1 + (age >= limits[1]) + (age >= limits[2])] = 1;
run;

proc standard data=pooled mean=0 std=1 out=standardized;
  by wave;
  var distress;
run;

proc reg data=standardized;
  var old;
  model bmi = distress middle;
run;
  add old;
  print;
quit;
