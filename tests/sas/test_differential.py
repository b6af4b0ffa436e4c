"""Random SET and MERGE steps, against a row-by-row reference that follows SAS's documented rules."""

import itertools
import math
import random
from collections import deque

import pytest

from procreg.errors import JobError

VALUES = [None, 0.0, 1.0, 2.0, 3.0, 5.0]
COLUMNS = {"p": ["id", "a", "b"], "q": ["id", "b", "c"], "r": ["id", "c", "a"]}


class RowDeleted(Exception):
    pass


def get_sort_key(value):
    return -math.inf if value is None else value


def add_values(left, right):
    return None if None in (left, right) else left + right


def generate_table(rng, names):
    ids = sorted(rng.choices([None, 1.0, 2.0, 3.0, 4.0], k=rng.randint(4, 9)), key=get_sort_key)
    rows = [{"id": key} | {name: rng.choice(VALUES) for name in names[1:]} for key in ids]
    return [*rows, {"id": 9.0} | dict.fromkeys(names[1:], 1.0)]


def format_csv(rows):
    lines = [rows[0].keys(), *(["." if value is None else str(value) for value in row.values()] for row in rows)]
    return "".join(",".join(line) + "\n" for line in lines)


def iterate_reads(verb, tables, has_by):
    """Yield for each iteration: whether the variables are reset, the rows read by table index, and the BY value."""
    if has_by:
        for key in sorted({row["id"] for table in tables for row in table}, key=get_sort_key):
            yield from iterate_group_reads(verb, [[row for row in table if row["id"] == key] for table in tables], key)
    else:
        for resets, rows, key in iterate_group_reads(verb, tables, None):
            yield resets or verb == "merge", rows, key


def iterate_group_reads(verb, groups, key):
    if verb == "merge":
        for position, rows in enumerate(itertools.zip_longest(*groups)):
            yield position == 0, {index: row for index, row in enumerate(rows) if row}, key
    else:
        for index, group in enumerate(groups):
            for position, row in enumerate(group):
                yield position == 0, {index: row}, key


def run_reference(verb, tables, has_by, statements, retained, has_output):
    """Return the rows that SAS writes. `vector` is its program data vector."""
    reads = list(iterate_reads(verb, tables, has_by))
    input_names = {name for table in tables for name in table[0]}
    vector, written = dict(retained), []
    for number, (resets, rows, key) in enumerate(reads):
        vector = {
            name: value for name, value in vector.items() if name in retained or name in input_names or "in" in name
        }
        if resets:
            vector |= dict.fromkeys(input_names) | {f"in{index}": 0.0 for index in range(len(tables))}
        for index, row in rows.items():
            vector |= row | {f"in{index}": 1.0}
        vector["_n_"], vector["eof"] = number + 1.0, float(number + 1 == len(reads))
        vector["first.id"] = float(number == 0 or reads[number - 1][2] != key)
        vector["last.id"] = float(number + 1 == len(reads) or reads[number + 1][2] != key)
        try:
            for execute in statements:
                execute(vector, written)
            if not has_output:
                written.append(dict(vector))
        except RowDeleted:
            continue
    return written


class ProgramGenerator:
    """Each method returns SAS text and a function that evaluates or executes it."""

    def __init__(self, rng, names, flags):
        self.rng, self.names, self.flags = rng, names, flags

    def generate_value(self):
        name, other = self.rng.choices(self.names, k=2)
        queue = deque([None] * self.rng.choice([1, 1, 2]))

        def advance_queue(vector):
            queue.append(vector.get(name))
            return queue.popleft()

        def subtract_lag(vector):
            previous = advance_queue(vector)
            return add_values(vector.get(name), previous and -previous)

        return self.rng.choice(
            [
                (name, lambda vector: vector.get(name)),
                (f"{name} + {other}", lambda vector: add_values(vector.get(name), vector.get(other))),
                ("_n_", lambda vector: vector["_n_"]),
                ("0", lambda _: 0.0),
                (f"lag{len(queue)}({name})", advance_queue),
                (f"dif{len(queue)}({name})", subtract_lag),
            ]
        )

    def generate_condition(self):
        flag, (name, other) = self.rng.choice(self.flags), self.rng.choices(self.names, k=2)
        return self.rng.choice(
            [
                (flag, lambda vector: vector[flag]),
                (f"not {flag}", lambda vector: not vector[flag]),
                (f"{name} = .", lambda vector: vector.get(name) is None),
                (f"{name} < {other}", lambda vector: get_sort_key(vector.get(name)) < get_sort_key(vector.get(other))),
            ]
        )

    def generate_action(self):
        (text, evaluate), target = self.generate_value(), self.rng.choice([*self.names[1:], "u", "v"])

        def accumulate(vector, _):
            terms = [term for term in (vector["total"], evaluate(vector)) if term is not None]
            vector["total"] = sum(terms) if terms else None

        def extend(vector, _):
            vector["chain"] = add_values(vector["chain"], evaluate(vector))

        def build_assignment(name):
            return f"{name} = {text};", lambda vector, _: vector.update({name: evaluate(vector)})

        assignments = map(build_assignment, [target, target, "held", "total", "chain"])
        return self.rng.choice([*assignments, (f"total + {text};", accumulate), (f"chain = chain + ({text});", extend)])

    def generate_statement(self, allows_output):
        (condition, is_true), (action, execute) = self.generate_condition(), self.generate_action()
        other_action, execute_other = self.generate_action()

        def delete_row(vector, _):
            if is_true(vector) and vector["id"] != 9:
                raise RowDeleted

        choices = [
            (action, execute),
            (f"if {condition} then {action}", lambda vector, rows: is_true(vector) and execute(vector, rows)),
            (
                f"if {condition} then {action} else {other_action}",
                lambda vector, rows: (execute if is_true(vector) else execute_other)(vector, rows),
            ),
            (f"if {condition} and id ne 9 then delete;", delete_row),
            (f"if {condition} then output;", lambda vector, rows: is_true(vector) and rows.append(dict(vector))),
        ]
        return self.rng.choice(choices if allows_output else choices[:-1])


def check_random_step(compute_rows, seed):
    """Return False if the job stops, which it may only where SAS would compound an assignment."""
    rng = random.Random(seed)
    table_names = rng.sample(list(COLUMNS), rng.choice([1, 2, 2, 3]))
    tables = [generate_table(rng, COLUMNS[name]) for name in table_names]
    verb, has_by, has_output = rng.choice(["set", "merge", "merge"]), rng.random() < 0.75, rng.random() < 0.25
    names = list(dict.fromkeys(name for table_name in table_names for name in COLUMNS[table_name]))
    flags = ["eof", *(f"in{index}" for index in range(len(tables))), *["first.id", "last.id"] * has_by]
    generator = ProgramGenerator(rng, names, flags)
    statements = [generator.generate_statement(has_output) for _ in range(rng.randint(2, 5))]
    statements += [("output;", lambda vector, rows: rows.append(dict(vector)))] * has_output
    inputs = " ".join(f"{name}(in=in{index})" for index, name in enumerate(table_names))
    is_late = rng.random() < 0.25
    imports = "".join(f"proc import datafile='{name}.csv' out={name} dbms=csv; run;" for name in table_names)
    program = f"""{imports} data result; {verb} {inputs} end=eof; {"by id;" * has_by} retain total 0 chain 1 held;
        u = .; v = .; {" ".join(text for text, _ in statements)} run;"""
    retained = {"total": 0.0, "chain": 1.0, "held": None}
    expected = run_reference(verb, tables, has_by, [execute for _, execute in statements], retained, has_output)
    names = [*names, "u", "v", *retained]
    files = {f"{name}.csv": format_csv(table) for name, table in zip(table_names, tables, strict=True)}
    try:
        actual = compute_rows(program, " ".join(names), *([None, files] if is_late else [files]))
    except JobError as error:
        assert "would apply the assignment" in error.problem, program
        return False
    assert actual == [tuple(row.get(name) for name in names) for row in expected], program
    return True


@pytest.mark.parametrize("batch", range(2))
def test_jobs_compute_the_rows_that_sas_writes(compute_rows, batch):
    completed = [check_random_step(compute_rows, seed) for seed in range(batch * 12, batch * 12 + 12)]
    assert sum(completed) >= 8
