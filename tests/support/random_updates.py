"""Seeded programs that update tensors while views, tuples, closures and references hold them.

Each is written twice, in Relay and in Python, whose updates always copy.
"""

import random

import numpy as np

ROWS, WIDTH = 8, 256


def scatter(x, row, values, adds):
    x = x.copy()
    x[row] = x[row] * adds + values
    return x


class UpdatingProgram:
    """Variables have kinds: tensor, row, pair, box, cell (a reference to a tensor) and function."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.grows = self.random.random() < 0.5
        self.type = f"Tensor[({'?' if self.grows else ROWS}, {WIDTH}), int32]"
        numbers = np.random.default_rng(seed)
        self.inputs = {name: numbers.integers(-9, 9, (ROWS, WIDTH), "int32") for name in "ab"}
        self.inputs |= {"yes": np.bool_(True), "no": np.bool_(False), "zero": np.int32(0)}
        self.scope = [("tensor", "a"), ("tensor", "b")]
        self.relay, self.python, self.depth, self.name_count = [], [], 0, 0
        self.let("tensor", "%a + %b", "a + b")
        for _ in range(self.random.randint(3, 16)):
            self.step()
        kept = [self.variable("tensor") for _ in range(self.random.randint(1, 3))]
        kept += [self.read_cell() for kind, _ in list(self.scope) if kind == "cell"][:1]
        kept += [name for kind, name in self.scope if kind == "row"][:1]
        self.text = (
            f"type Box {{ Full({self.type}, {self.type}), Half({self.type}) }}\n"
            f"def @main(%a: {self.type}, %b: {self.type}, %yes: bool, %no: bool, %zero: int32) {{\n"
            + "\n".join([*self.relay, f"({''.join(f'%{name}, ' for name in kept)})", "}"])
        )
        values = {"np": np, "scatter": scatter, **self.inputs}
        exec("\n".join(self.python), values)
        self.kept = kept
        self.expected = [values[name] for name in kept]

    def new_name(self):
        self.name_count += 1
        return f"v{self.name_count}"

    def write(self, relay, python):
        self.relay.append(relay)
        self.python.append("    " * self.depth + python)

    def let(self, kind, relay, python):
        name = self.new_name()
        self.write(f"let %{name} = {relay};", f"{name} = {python}")
        self.scope.append((kind, name))
        return name

    def variable(self, kind):
        """Mostly the newest, so that many values are at their last use."""
        names = [name for each, name in self.scope if each == kind]
        if not names:
            return getattr(self, f"make_{kind}")()
        return names[-1] if self.random.random() < 0.6 else self.random.choice(names)

    def block(self, result_kind, parameters=()):
        """Writes an indented body, and gives its result."""
        outer, self.scope = self.scope, [*self.scope, *parameters]
        self.depth += 1
        for _ in range(self.random.randint(0, 4)):
            self.step()
        result = self.variable(result_kind)
        self.scope = outer
        return result

    def end_block(self, relay, python):
        self.write(relay, python)
        self.depth -= 1

    def step(self):
        steps = [self.update] * 5 + [self.take_apart, self.update_cell, self.read_cell] * 2
        steps += [self.view, self.make_pair, self.make_box, self.make_cell, self.write_cell]
        steps += [self.make_row, self.window, self.rotate, self.join_rows, self.join_columns] * 2
        if self.depth < 3:
            steps += [self.branch, self.branch, self.match, self.loop, self.call]
        self.random.choice(steps)()

    def update(self, x=None):
        x, y = x or self.variable("tensor"), self.variable("tensor")
        row = self.random.randrange(ROWS)
        source = self.random.choice([self.make_row, lambda: self.variable("row")])()
        source += self.random.choice(["", " + 1"])
        values = f"%{source}"
        mode = self.random.choice(["update", "add"])
        index, ones = (f'full({n}, shape=[1], dtype="int32")' for n in (row, 1))
        forms = [
            f'scatter_nd(%{x}, reshape({index}, newshape=[1, 1]), {values}, mode="{mode}")',
            f"scatter_elements(%{x}, broadcast_to({index}, shape=[1, {WIDTH}]), {values}, "
            f'reduction="{mode}")',
        ]
        if mode == "update":
            forms.append(f"strided_set(%{x}, {values}, {index}, {index} + 1, {ones})")
        if self.grows and self.random.random() < 0.4:
            appended = f"np.concatenate([{x}, {source}])"
            return self.let("tensor", f"concatenate((%{x}, {values}))", appended)
        if self.grows and not self.depth and self.random.random() < 0.1:
            return self.let("tensor", f"concatenate((%{x}, %{y}))", f"np.concatenate([{x}, {y}])")
        python = f"scatter({x}, {row}, ({source})[0], {mode == 'add'})"
        return self.let("tensor", self.random.choice(forms), python)

    def view(self):
        x = self.variable("tensor")
        self.let("tensor", f"reshape(reshape(%{x}, newshape=[-1]), newshape=[-1, {WIDTH}])", x)

    def rows_of(self, relay, begin, count):
        """One of the ways to cut out some rows, at a constant place or at one that is computed."""
        start, ones = f"reshape(%zero + {begin}, newshape=[1])", 'ones(shape=[1], dtype="int32")'
        forms = [
            f"strided_slice({relay}, begin=[{begin}], end=[{begin + count}], axes=[0])",
            f"dyn.strided_slice({relay}, {start}, {start} + {count}, {ones}, axes=[0])",
            f"split({relay}, indices_or_sections=[{begin}, {begin + count}]).1",
        ]
        if count == 1:
            forms += [f"take({relay}, {index}, axis=0)" for index in (begin, start)]
        return f"reshape({self.random.choice(forms)}, newshape=[{count}, {WIDTH}])"

    def make_row(self):
        x, row = self.variable("tensor"), self.random.randrange(ROWS)
        return self.let("row", self.rows_of(f"%{x}", row, 1), f"{x}[{row}:{row + 1}]")

    def let_tensor(self, relay, python):
        """The tensor's length may be known, where the type of the others hides it."""
        name = self.new_name()
        self.write(f"let %{name}: {self.type} = {relay};", f"{name} = {python}")
        self.scope.append(("tensor", name))

    def window(self):
        """A large part of a concatenation."""
        x, row, begin = self.variable("tensor"), self.variable("row"), self.random.randrange(2)
        joined, python = f"concatenate((%{x}, %{row}))", f"np.concatenate([{x}, {row}])"
        if self.grows:
            self.let_tensor(f"split({joined}, indices_or_sections=[1]).1", f"{python}[1:]")
        else:
            self.let_tensor(self.rows_of(joined, begin, ROWS), f"{python}[{begin}:{begin + ROWS}]")

    def rotate(self):
        x, cut = self.variable("tensor"), self.random.randrange(ROWS)
        parts = f"split(%{x}, indices_or_sections=[{cut}])"
        self.let_tensor(f"concatenate(({parts}.1, {parts}.0))", f"np.roll({x}, -{cut}, 0)")

    def join_rows(self):
        """Rows that are computed into their places, and that others may read or update."""
        rows = [self.variable("row")]
        for _ in range(self.random.randint(1, 4)):
            a, b = self.random.choice(rows), self.variable("row")
            rows.append(self.let("row", f"%{a} - %{b} * 2", f"{a} - {b} * 2"))
        rows = self.random.choices(rows, k=ROWS)
        halves = (f"concatenate((%{', %'.join(half)}))" for half in (rows[:3], rows[3:]))
        self.let_tensor(
            f"concatenate(({', '.join(halves)}))", f"np.concatenate([{', '.join(rows)}])"
        )

    def join_columns(self):
        """Each part is computed from the last, and one from a concatenation of the first two."""
        x, width = self.variable("tensor"), WIDTH // 4
        a = self.let(
            "part", f"split(%{x}, indices_or_sections=4, axis=1).1", f"{x}[:, {width}:{2 * width}]"
        )
        b = self.let("part", f"%{a} * 3 + 1", f"{a} * 3 + 1")
        c = self.let("part", f"-concatenate((%{a}, %{b}), axis=1)", f"-np.hstack([{a}, {b}])")
        parts = self.random.choice([(a, b, c), (a, b, c), (c, b, a), (b, c, b)])
        self.let_tensor(
            f"concatenate((%{', %'.join(parts)}), axis=1)", f"np.hstack([{', '.join(parts)}])"
        )

    def make_pair(self):
        x, y = self.variable("tensor"), self.variable("tensor")
        return self.let("pair", f"(%{x}, %{y})", f"({x}, {y})")

    def take_apart(self):
        pair, field = self.variable("pair"), self.random.randrange(2)
        self.let("tensor", f"%{pair}.{field}", f"{pair}[{field}]")

    def make_box(self):
        fields = [self.variable("tensor") for _ in range(self.random.randint(1, 2))]
        made = f"{'Half' if len(fields) == 1 else 'Full'}(%{', %'.join(fields)})"
        return self.let("box", made, f"[{', '.join(fields)}]")

    def make_cell(self):
        x = self.variable("tensor")
        return self.let("cell", f"ref(%{x})", f"[{x}]")

    def read_cell(self, cell=None):
        cell = cell or self.variable("cell")
        return self.let("tensor", f"ref_read(%{cell})", f"{cell}[0]")

    def write_cell(self, cell=None):
        cell, x = cell or self.variable("cell"), self.variable("tensor")
        self.write(f"let %{self.new_name()} = ref_write(%{cell}, %{x});", f"{cell}[0] = {x}")

    def update_cell(self):
        cell = self.variable("cell")
        self.update(self.read_cell(cell))
        if self.random.random() < 0.5:
            self.step()
        self.write_cell(cell)

    def any_kind(self):
        return self.random.choice(["tensor", "tensor", "pair", "pair", "box", "cell", "row"])

    def branch(self):
        name, kind, truth = self.new_name(), self.any_kind(), self.random.choice(["yes", "no"])
        for relay, python in (
            (f"let %{name} = if (%{truth}) {{", f"if {truth}:"),
            ("else {", "else:"),
        ):
            self.write(relay, python)
            result = self.block(kind)
            self.end_block(f"%{result} }}", f"{name} = {result}")
        self.relay.append(";")
        self.scope.append((kind, name))

    def match(self):
        box, name, kind = self.variable("box"), self.new_name(), self.any_kind()
        self.relay.append(f"let %{name} = match (%{box}) {{")
        for constructor, count in ("Half", 1), ("Full", 2):
            fields = [self.new_name() for _ in range(count)]
            self.write(
                f"{constructor}(%{', %'.join(fields)}) => {{",
                f"for {', '.join(fields)}, in [{box}] * (len({box}) == {count}):",
            )
            result = self.block(kind, [("tensor", field) for field in fields])
            self.end_block(f"%{result} }},", f"{name} = {result}")
        self.relay.append("};")
        self.scope.append((kind, name))

    def declare(self, kind):
        forms = {"tensor": "{0}", "pair": "({0}, {0})", "box": "Box", "cell": "ref({0})"}
        return f"Tensor[(1, {WIDTH}), int32]" if kind == "row" else forms[kind].format(self.type)

    def make_function(self):
        name, x, y = (self.new_name() for _ in range(3))
        self.write(
            f"let %{name} = fn (%{x}: {self.type}, %{y}: {self.type}) -> {self.type} {{",
            f"def {name}({x}, {y}):",
        )
        result = self.block("tensor", [("tensor", x), ("tensor", y)])
        self.end_block(f"%{result} }};", f"return {result}")
        self.scope.append(("function", name))
        return name

    def call(self):
        function = self.variable("function")
        x, y = self.variable("tensor"), self.variable("tensor")
        self.let("tensor", f"%{function}(%{x}, %{y})", f"{function}({x}, {y})")

    def loop(self):
        kinds = self.any_kind(), self.any_kind()
        name, count, x, y = (self.new_name() for _ in range(4))
        first, second = map(self.declare, kinds)
        self.write(
            f"let %{name} = fn (%{count}: int32, %{x}: {first}, %{y}: {second}) -> {first} {{",
            f"def {name}({count}, {x}, {y}):",
        )
        outer, self.scope = self.scope, [*self.scope, (kinds[1], y), (kinds[0], x)]
        self.depth += 1
        if self.random.random() < 0.5:
            self.step()
        self.write(f"if (%{count} == 0) {{ %{x} }} else {{", f"if {count} == 0: return {x}")
        for _ in range(self.random.randint(1, 4)):
            self.step()
        x, y = map(self.variable, kinds)
        self.end_block(
            f"%{name}(%{count} - 1, %{x}, %{y}) }} }};", f"return {name}({count} - 1, {x}, {y})"
        )
        self.scope = outer
        turns, (x, y) = self.random.randint(1, 3), map(self.variable, kinds)
        self.let(kinds[0], f"%{name}({turns}, %{x}, %{y})", f"{name}({turns}, {x}, {y})")
