"""Random programs, for which the compiler must give the very bits that eager JAX gives.

`python -m tests.compiler.random_programs FIRST COUNT` tries COUNT seeds and lists the failures.
"""

import collections
import dataclasses
import multiprocessing
import random
import re
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbandit.compiler import cpu
from jaxbandit.engine.precision import precision
from tests.compiler.compare import THREADS, fused

TARGETS = {"vectors": None, "one trial": cpu.ONE_LANE, "threads": THREADS}
# A program's two axis lengths. Registers hold up to 32 elements, with axes of up to 16.
AXES = [(2, 3), (2, 16), (3, 16), (3, 17)]
# Eager JAX runs three different trials, and the compiler runs them mixed, over more than a tile.
TRIALS = np.array([0, 1, 2, 2, 1, 0, 0, 2] * 4 + [1, 2, 0])

# Formulas by the kind of their result (float, int, uint32 or bool) and the ranks that it may have.
# An operand is {kind}, with a digit to tell two apart, and has the result's shape unless a suffix
# from `Scope.operand` says otherwise. {n} is the result's length, and {x} has the result's kind.
# Every result is exactly defined: sums see only whole numbers, and nothing reads a NaN's sign.
# JAX versions disagree on the sign of a matrix product's zeros, which adding 0 removes.
FORMULAS = {
    ("f", "012"): """{f} + {f2}; {f} - {f2}; {f} * {f2}; {f} / {f2}; {f} * {f_scalar}; {f} / 3
        {f} * {f2} + {f3}; {f} * {f2} - {f3}; {f3} - {f} * {f2}; {f} * 0.7 + 0.1; {f} + 0; 0 - {f}
        {f} * 0; -{f}; {f}**2; jnp.sqrt(abs({f})); jnp.sqrt({f}); jnp.sign({f}); jnp.floor({f})
        jnp.ceil({f}); jnp.round({f}); lax.round({f}); 1 / jnp.maximum({f}, 0); jnp.minimum(0, {f})
        jnp.clip({f}, {f2}, {f3}); {i}.astype(float); {u}.astype(float); {b} * {f}
        ({f} * {f2}).max() - {f} * {f2}""",
    ("i", "012"): """{f}.astype(int); {b}.astype(int); {u}.astype(int); {i} // {i2}; {i} % {i2}
        {i}.astype('int8').astype(int); abs({i}); -{i}; jnp.sign({i}); jnp.clip({i}, -1, 2)""",
    ("u", "012"): "{i}.astype('uint32'); {f}.astype('uint32'); lax.population_count({u})",
    ("iu", "012"): "{x} + {x2}; {x} - {x2}; {x} * {x2}; {x} << {x2}; {x} >> {x2}",
    ("iub", "012"): "{x} & {x2}; {x} | {x2}; {x} ^ {x2}; ~{x}",
    ("b", "012"): """{f} < {f2}; {f} >= {f2}; {f} == {f2}; {f} != {f2}; {f} > 0; {i} <= {i2}
        {i} == {i2}; {u} > {u2}; jnp.isfinite({f}); {f}.astype(bool); {f} == {f}.max()
        ({f} * {f2}).max() - {f} * {f2} == 0""",
    ("fiub", "012"): """jnp.where({b}, {x}, {x2}); jnp.where({b_scalar}, {x}, {x2})
        jnp.maximum({x}, {x2}); jnp.minimum({x}, {x2})""",
    ("fib", "0"): "{x_any}.max(); {x_any}.min(); {x_any}.ravel()[{i}]",
    ("fi", "0"): "whole({x_any}).sum(); jnp.sign({x_any}).prod()",
    ("fib", "01"): """{x_tall}.max(0); {x_wide}.min(-1); {x_tall}[{i_scalar}]; {x_tall}[1]
        {x_wide}[..., {i_scalar}]""",
    ("fi", "01"): """whole({x_tall}).sum(0); whole({x_wide}).sum(-1)
        whole({x_wide}) @ whole({x_other}) + 0; whole({x_other}) @ whole({x_tall}) + 0""",
    ("i", "01"): """{f_tall}.argmax(0); {f_wide}.argmin(-1); {i_wide}.argmax(-1); {b_tall}.argmax(0)
        {b_wide}.sum(-1)""",
    ("b", "01"): "{b_tall}.any(0); {b_wide}.all(-1)",
    ("fiub", "12"): """{x}[::-1]; jnp.roll({x}, 1, -1); jnp.broadcast_to({x_row}, {shape})
        jnp.concatenate([{x}[1:], {x2}[:1]]); {x}.at[{i_scalar}].set({x_row})
        {x}.at[::2].set({x2}[::2]); {x_vector}[{i}]; {x_vector}.at[{i}].get(mode='fill')""",
    ("fi", "12"): """jnp.sort({x}); jnp.sort({x}, 0); lax.cummax({x}); lax.cummin({x}, reverse=True)
        jnp.cumsum(whole({x}), -1); jnp.cumprod(jnp.sign({x}), 0); {x}.at[{i_scalar}].add({x_row})
        {x}.at[{i_scalar}].multiply({x_row}); {x}.at[{i_column}].max({x2}); {x}[{i_column}]
        whole({x}).at[{i_column}].add(whole({x2})); {x}.at[{i_column}].min({x2}, mode='clip')
        {x}.at[jnp.argsort({i_column}) + 1].set({x2}); jnp.take_along_axis({x}, {i}, -1)
        lax.dynamic_update_slice_in_dim({x}, {x2}[:2], {i_scalar}, 0)""",
    ("fi", "1"): """jnp.pad({x}[1:], (1, 0)); lax.pad({x}, {x_scalar}, [(-1, 2 - {n}, 1)])
        lax.dynamic_slice(jnp.tile({x}, 2), [{i_scalar}], {shape}); jnp.arange({n}) * {x_scalar}
        lax.top_k(plain_nans({x}), {n})[0]; lax.top_k(plain_nans(whole({x})), {n})[0]""",
    ("i", "12"): "jnp.argsort({f}); jnp.argsort({i}, 0); jnp.argsort({f}, descending=True)",
    ("i", "1"): """jnp.resize(lax.top_k(plain_nans({f_vector}), 2)[1], {n}).astype(int)
        lax.top_k(plain_nans({f} * 0), {n})[1].astype(int)""",
    ("fib", "2"): """{x_turned}.T; {x_turned}.reshape({shape})
        {x}.at[{i_scalar}, {i2_scalar}].set({x_scalar})""",
    ("f", "2"): """jnp.outer({f_column}, {f_row}); {f} - {f}.max(1, keepdims=True); {f} * {f_row}
        whole({f}) @ whole({f_turned}) @ whole({f2}) + 0""",
}
HELPERS = {
    "whole": lambda x: jnp.round(jnp.clip(x, -3, 3)),
    "plain_nans": lambda x: jnp.where(x != x, np.nan, x) if x.dtype.kind == "f" else x,
}
NAME = re.compile(r"\b(?:[fiub]|block)\d+\b")
Line = collections.namedtuple("Line", "defines text body", defaults=[()])
Argument = collections.namedtuple("Argument", "value per_lane")


class Scope:
    """A function being written. Asking for a value writes the lines that compute it."""

    def __init__(self, program, outer=None, repeats=1, mapped=False):
        self.program, self.random, self.outer = program, program.random, outer
        self.repeats = repeats * (outer.repeats if outer else 1)
        self.mapped = mapped or bool(outer and outer.mapped)
        self.names, self.lines = [], []

    def declare(self, kind, shape):
        self.names.append(self.program.name(kind, shape))
        return self.names[-1]

    def assign(self, types, text):
        names = [self.declare(*each) for each in types]
        self.lines.append(Line(names, f"{', '.join(names)} = {text}"))
        return names[0]

    def value(self, kind, shape, depth):
        known = [name for name in self.names if self.program.types[name] == (kind, shape)]
        if known and self.random.random() < (0.3 if depth > 0 else 0.85):
            return self.random.choice(known)
        if self.outer and self.random.random() < (0.1 if depth > 0 else 1):
            return self.outer.value(kind, shape, depth - 1)
        if depth <= 0:
            self.names.append(self.program.argument(kind, shape))
            return self.names[-1]
        if self.program.blocks_left > 0 and self.repeats <= 17 and self.random.random() < 0.3:
            return self.control_flow(kind, shape, depth - 1)
        return self.formula(kind, shape, depth - 1)

    def formula(self, kind, shape, depth):
        texts = [t for (k, ranks), t in FORMULAS.items() if kind in k and str(len(shape)) in ranks]
        text = self.random.choice(re.split(r"[;\n] *", ";".join(texts)))
        other = self.random.choice([n for n in self.program.axes if (n,) != shape])
        fields = {"shape": shape, "n": shape and shape[0]}
        for field in re.findall(r"{(\w+)}", text):
            if field not in fields:
                fields[field] = self.operand(field.replace("x", kind), shape, other, depth)
        return self.assign([(kind, shape)], text.format(**fields))

    def operand(self, field, shape, other, depth):
        shapes = {"": shape, "scalar": (), "row": shape[1:], "column": shape[:1]}
        shapes |= {"turned": shape[::-1], "tall": (other, *shape), "wide": (*shape, other)}
        shapes |= {"other": (other,), "vector": (self.random.choice(self.program.axes),)}
        shapes["any"] = self.random.choice([self.program.types[n][1] for n in self.names] or [()])
        return self.value(field[0], shapes[field.partition("_")[2]], depth - (field[0] != "f"))

    def block(self, parameters, results, returns="{}", carried=0, **options):
        """Define a function of one tuple, and return its name. The first parameters are carried."""
        inner = Scope(self.program, self, **options)
        names = [inner.declare(*each) for each in parameters]
        unpacking = [Line([], f"{', '.join(names)}, = given")] if names else []
        values = [
            inner.next_carry(names[n], names[:carried]) if n < carried else inner.value(*each, 2)
            for n, each in enumerate(results)
        ]
        end = Line([], "return " + returns.format(*values, given=names))
        name = self.program.name("block", None)
        self.lines.append(Line([name], f"def {name}(*given):", [*unpacking, *inner.lines, end]))
        return name

    def next_carry(self, name, carries):
        kind, shape = own = self.program.types[name]
        twin = self.random.choice([c for c in carries if self.program.types[c] == own])
        options = ["{twin}", "{new}", "{new}", "{new} ^ {own}" if kind == "b" else "{new} - {own}"]
        options += ["{twin} * {new} - {own}"] * (kind == "f")
        options += ["{twin}[::-1]", "{own}.at[{at}].set({twin}[0])"] * bool(shape)
        text = self.random.choice(options)
        new, at = "{new}" in text and self.value(*own, 2), "{at}" in text and self.value("i", (), 1)
        return self.assign([own], text.format(own=name, twin=twin, new=new, at=at))

    def control_flow(self, kind, shape, depth):
        self.program.blocks_left -= 1
        choose, count = self.random.choice, ("i", ())
        form = choose(["cond", "switch", "scan", "fori", "while", "guarded"] + ["vmap"] * 4)
        if form == "vmap" and shape and self.repeats * shape[0] <= 17:
            return self.vmap(kind, shape, depth)
        types = [(kind, shape)]
        types += [choose([types[0], self.program.any_type()]) for _ in range(choose([0, 1, 2]))]
        start = ", ".join(self.value(*each, depth - 1) for each in types)
        slots, carried = ", ".join(["{}"] * len(types)), len(types)
        number = self.value(*count, choose([0, 0, 0, 2]))
        if form in ("cond", "switch"):
            ways = 2 if form == "cond" else 3
            branches = [self.block(types, types, slots, carried) for _ in range(ways)]
            which = self.value("b", (), 2) if form == "cond" else number
            listed = ", ".join(branches) if form == "cond" else f"[{', '.join(branches)}]"
            return self.assign(types, f"lax.{form}({which}, {listed}, {start})")
        if form == "scan":
            rows = choose([s for s in self.program.shapes[1:] if self.repeats * s[0] <= 51])
            row, returns = (choose("ffi"), rows[1:]), f"({slots},), {{}}"
            step = self.block([*types, row], [*types, row], returns, carried, repeats=rows[0])
            options = f"reverse={choose([False, True])}, unroll={choose([1, 1, 2, True])}"
            scanned = self.value(row[0], rows, depth - 1)
            call = f"lax.scan(lambda c, x: {step}(*c, x), ({start},), {scanned}, {options})"
            return self.assign([*types, (row[0], rows)], f"jax.tree.leaves({call})")
        returns = f"{slots}, {{given[{carried}]}} + 1"
        step = self.block([*types, count], types, returns, carried, repeats=3)
        loop = f"c: {step}(*c), ({start}, {number} * 0))"
        # Under vmap JAX itself runs both branches, so a guard protects nothing there.
        if form == "guarded" and not self.mapped:
            endless = f"lax.while_loop(lambda c: c[-1] % 4 != {number} % 4 - 1, lambda {loop}"
            call = f"lax.cond({number} % 4 > 0, lambda: {endless}, lambda: ({start}, {number}))"
        elif form == "while":
            returns = f"({{given[{carried}]}} < 3) & ({{}} | ({{given[{carried}]}} < {number} % 3))"
            test = self.block([*types, count], [("b", ())], returns, repeats=3)
            call = f"lax.while_loop(lambda c: {test}(*c), lambda {loop}"
        else:
            call = f"lax.fori_loop(0, {choose([3] + [f'{number} % 4'] * 4)}, lambda _, {loop}"
        return self.assign([*types, count], call)

    def vmap(self, kind, shape, depth):
        """Each element gets a count of its own, so that loops inside differ in length."""
        inner = Scope(self.program, self, repeats=shape[0], mapped=True)
        row, count = inner.declare(kind, shape[1:]), inner.declare("i", ())
        result = inner.control_flow(kind, shape[1:], 2)
        name = self.program.name("block", None)
        body = [*inner.lines, Line([], f"return {result}")]
        self.lines.append(Line([name], f"def {name}({row}, {count}):", body))
        rows, counts = self.value(kind, shape, depth), self.value("i", shape[:1], 0)
        return self.assign([(kind, shape)], f"vmap({name})({rows}, {counts})")


class Generator:
    """Names, shapes and arguments for one program."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.dtype = "float64" if seed % 8 == 7 else "float32"
        self.axes = a, b = self.random.choice(AXES)
        self.shapes = [(), (a,), (b,), (a, b), (b, a)]
        self.types, self.arguments, self.blocks_left = {}, {}, self.random.choice([0, 2, 3, 4])

    def name(self, kind, shape):
        name = f"{kind}{len(self.types)}"
        self.types[name] = kind, shape
        return name

    def any_type(self):
        return self.random.choice("ffffffiiub"), self.random.choice(self.shapes)

    def argument(self, kind, shape):
        per_lane = not self.arguments or self.random.random() < 0.7
        size, draw = (3,) * per_lane + shape, self.numbers
        if kind == "f":
            ties, zeros = draw.normal(size=3), [0.0, -0.0, -0.0, self.random.choice([-1, 1])]
            pool = self.random.choice([3 * draw.normal(size=200)] * 3 + [ties, zeros])
            tiny = np.finfo(self.dtype).tiny
            rare = [0.0, -0.0, np.nan, np.inf, -np.inf, 0.5, -2.5, 3e9, 1.5 * tiny, -(tiny**0.51)]
        else:
            pool, rare = range(-2, 5), [-18, -17, 15, 16, 17, 31, 32, 2**31 - 1, -(2**31)]
        is_rare = draw.random(size) < self.random.choice([0, 0, 0.05, 0.4])
        value = np.where(is_rare, draw.choice(rare, size), draw.choice(pool, size))
        dtype = {"f": self.dtype, "i": self.dtype.replace("float", "int"), "u": "uint32"}.get(kind)
        value = np.array(value.astype(dtype) if dtype else value > 1)
        self.arguments[name := self.name(kind, shape)] = Argument(value, per_lane)
        return name


@dataclasses.dataclass(frozen=True)
class Program:
    lines: list
    results: list
    arguments: dict
    dtype: str
    target: str

    def source(self):
        def needed(lines, names):
            kept = []
            for line in reversed(lines):
                if not line.defines or names.intersection(line.defines):
                    names.update(NAME.findall(line.text))
                    kept[:0] = [line.text, *("    " + text for text in needed(line.body, names))]
            return kept

        body = needed([*self.lines, Line([], f"return [{', '.join(self.results)}]")], set())
        return "\n    ".join([f"def program({', '.join(self.arguments)}):", *body])

    def function(self, vmap):
        namespace = {"jax": jax, "jnp": jnp, "lax": lax, "vmap": vmap, **HELPERS}
        exec(self.source(), namespace)
        return namespace["program"]


def generate(seed):
    generator = Generator(seed)
    scope = Scope(generator)
    results = [scope.value(*generator.any_type(), 4) for _ in range(3)]
    # Some values are read again at the end, so nothing may have been written over them.
    results += [name for name in scope.names if generator.random.random() < 0.2]
    target = list(TARGETS)[seed % 3]
    return Program(scope.lines, results, generator.arguments, generator.dtype, target)


def eager_results(program):
    """One trial and one operation at a time. A real vmap would have XLA compile whole loops."""

    def one_by_one(function):
        return lambda *arrays: jnp.stack([function(*row) for row in zip(*arrays, strict=True)])

    function, arguments = program.function(one_by_one), program.arguments.values()
    divide = lax.div_p.impl
    with (
        precision(program.dtype),
        jax.default_device(jax.devices("cpu")[0]),
        jax.disable_jit(),
        # The programs mix dtypes, as users' do.
        jax.numpy_dtype_promotion("standard"),
        # JAX 0.10 multiplies by the reciprocal of a divisor that it has to broadcast.
        mock.patch.object(lax.div_p, "impl", lambda *pair: divide(*jnp.broadcast_arrays(*pair))),
    ):
        trials = [
            function(*(jnp.asarray(x[n] if own else x) for x, own in arguments)) for n in range(3)
        ]
    return [np.stack(column)[TRIALS] for column in zip(*trials, strict=True)]


def compiled_results(program):
    values = [x[TRIALS] if own else x for x, own in program.arguments.values()]
    per_lane = [own for _, own in program.arguments.values()]
    # Only the program may mix dtypes. The compiler's own JAX code must not.
    function = jax.numpy_dtype_promotion("standard")(program.function(jax.vmap))
    with precision(program.dtype), jax.numpy_dtype_promotion("strict"):
        return fused(function, values, per_lane, TARGETS[program.target])


def difference(got, want):
    """The first element whose bits differ, if any. All NaNs count as one."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f" is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    same = (got == want) & (np.signbit(got) == np.signbit(want)) | (got != got) & (want != want)
    for index in np.argwhere(~same)[:1].tolist():
        return f"{index} is {got[*index]!s}, not {want[*index]!s} (the first index is the trial)"


class Checker:
    """Runs the compiler in a process of its own, which may hang or crash and is renewed often."""

    STUCK = "the compiled program hung or crashed"

    def __init__(self, patience=60):
        self.patience, self.pool = patience, None

    def close(self):
        if self.pool:
            self.pool.terminate()
        self.pool = None

    def fault(self, program):
        self.pool = self.pool or multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=300)
        running = self.pool.apply_async(compiled_results, [program])
        expected = eager_results(program)
        try:
            results = running.get(self.patience)
        except multiprocessing.TimeoutError:
            self.close()
            return self.STUCK
        except Exception as error:
            return f"refused with {error!r:.300}"
        for name, got, want in zip(program.results, results, expected, strict=True):
            if text := difference(got, want):
                return name + text

    def report(self, seed):
        """Nothing if the seed passes, or else its program up to the first value that is wrong."""
        program = generate(seed)
        if not (fault := self.fault(program)):
            return None
        names = [name for line in program.lines if not line.body for name in line.defines]
        for name in names if fault != self.STUCK else []:
            shorter = dataclasses.replace(program, results=[name])
            if found := self.fault(shorter):
                program, fault = shorter, found
                break
        source = program.source()
        inputs = [
            f"{name} ({'per trial' if own else 'shared'}, {x.shape}) = "
            + np.array2string(x.ravel(), 1000, threshold=9, edgeitems=4)
            for name, (x, own) in program.arguments.items()
            if NAME.findall(source).count(name) > 1
        ]
        heading = f"seed {seed}, {program.dtype}, {program.target}: {fault}"
        return "\n".join([heading, source, *inputs])


def main(first, count):
    checker, failed, refused = Checker(), [], 0
    # Eager JAX keeps up to a megabyte for each operation and shape, so take one family at a time.
    families = collections.defaultdict(list)
    for seed in range(first, first + count):
        generator = Generator(seed)
        families[generator.dtype, generator.axes].append(seed)
    for seeds in families.values():
        jax.clear_caches()
        for seed in seeds:
            print(f"seed {seed:<9}", end="\r", file=sys.stderr, flush=True)
            if report := checker.report(seed):
                print(report, end="\n\n", flush=True)
                failed.append(seed)
                refused += ": refused with" in report
    checker.close()
    print(f"{len(failed)} of {count} programs failed, {refused} of them refused: {sorted(failed)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
