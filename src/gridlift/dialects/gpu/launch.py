"""The two ways to start a kernel: with its body inline, or by name."""

from __future__ import annotations

from collections.abc import Sequence

from gridlift.dialects.builtin import Container, ModuleOp
from gridlift.dialects.function_like import FunctionLike
from gridlift.dialects.gpu.common import (
    CONTAINER_MODULE,
    TOKEN_TYPE,
    TokenOnlyOp,
    check_attributions,
    parse_async,
    parse_attributions,
    spell_async,
    spell_attributions,
)
from gridlift.dialects.gpu.modules import BinaryOp, GPUFuncOp, GPUModuleOp
from gridlift.ir.attributes import IntegerAttr
from gridlift.ir.constraints import FLAT_SYMBOL_REF, I32, I64_ATTR, SYMBOL_REF, TypeConstraint
from gridlift.ir.fields import (
    attribute,
    default_attribute,
    operand,
    operands,
    optional_attribute,
    optional_operand,
    region,
)
from gridlift.ir.hints import Any, Self
from gridlift.ir.location import Location
from gridlift.ir.operation import Block, Op, Region, Value, types_of
from gridlift.ir.registry import OpaqueOp
from gridlift.ir.symbols import SymbolTables
from gridlift.ir.traits import (
    DECIDED_BY_OUTLINE,
    PURE,
    RECURSIVE_EFFECTS,
    TERMINATOR,
    HasParent,
    same_type,
)
from gridlift.ir.types import Attribute, Type, i32, i64, index
from gridlift.syntax.elements import Directive, Parsed
from gridlift.syntax.format import CustomOp
from gridlift.syntax.parser import Parser
from gridlift.syntax.printer import Printer
from gridlift.syntax.scopes import Use

_SIZE = TypeConstraint("index or 32-bit or 64-bit integer", lambda type: type in (index, i32, i64))
_SIZES = "grid_x grid_y grid_z block_x block_y block_z cluster_x cluster_y cluster_z"
_MIXED_SIZES = "expects types of the grid, block and cluster dimensions must be the same"


class Launch(TokenOnlyOp, traits=same_type(_SIZES, _MIXED_SIZES)):
    grid_x, grid_y, grid_z = (operand(_SIZE) for _ in range(3))
    block_x, block_y, block_z = (operand(_SIZE) for _ in range(3))
    cluster_x, cluster_y, cluster_z = (optional_operand(_SIZE) for _ in range(3))
    dynamic_shared_memory_size = optional_operand(I32)

    @property
    def grid(self) -> list[Value]:
        return self.operands[len(self.dependencies) :][:3]

    @property
    def block(self) -> list[Value]:
        return self.operands[len(self.dependencies) + 3 :][:3]

    @property
    def cluster(self) -> list[Value]:
        return self.operands[len(self.dependencies) + 6 :][:3] if self.cluster_x else []

    def verify(self) -> None:
        if len({size is None for size in (self.cluster_x, self.cluster_y, self.cluster_z)}) > 1:
            raise self.invalid("cluster size must be all present")


class LaunchOp(Launch, CustomOp, name="gpu.launch", traits=[RECURSIVE_EFFECTS, DECIDED_BY_OUTLINE]):
    """Runs its body once per thread of a grid.

    The body takes the block ids, thread ids, grid sizes and block sizes; with clusters, also their
    ids and sizes; and then the workgroup and private buffers.
    """

    module = optional_attribute(FLAT_SYMBOL_REF)
    function = optional_attribute(SYMBOL_REF)
    workgroup_count = default_attribute(I64_ATTR, 0, "workgroup_attributions", stored=False)
    body = region()
    discardable = ("workgroup_attributions",)

    @property
    def id_count(self) -> int:
        return 18 if self.cluster_x else 12

    @property
    def workgroup_buffers(self) -> list[Value]:
        return self.body.entry.arguments[self.id_count :][: self.workgroup_count]

    @property
    def private_buffers(self) -> list[Value]:
        return self.body.entry.arguments[self.id_count + self.workgroup_count :]

    @classmethod
    def around(cls, location: Location, sizes: Sequence[Value], body: Block) -> Self:
        """A launch with the sizes of its grid and its block. The body must lack a terminator."""
        body.append(TerminatorOp(location=location))
        named = dict(zip(_SIZES.split(), sizes, strict=False))
        return cls.build(location, workgroup_count=0, body=Region(body), **named)

    def add_workgroup_buffer(self, type: Type) -> Value:
        buffer = Value(type, self.body.entry)
        self.body.entry.arguments.insert(self.id_count + self.workgroup_count, buffer)
        self.workgroup_count += 1
        return buffer

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        is_async, dependencies = parse_async(parser)
        has_clusters = parser.peek_keyword() == "clusters"
        clusters = _parse_level(parser, "clusters") if has_clusters else ([], [], [])
        blocks, threads = _parse_level(parser, "blocks"), _parse_level(parser, "threads")
        groups = [parser.resolve_all(dependencies, TOKEN_TYPE)]
        groups += ([size] for size in blocks[2] + threads[2] + clusters[2])
        groups += [[]] * (3 - len(clusters[2]))
        has_memory = parser.accept_keyword("dynamic_shared_memory_size")
        groups.append([parser.resolve(parser.use(), i32)] if has_memory else [])
        attributes: dict[str, Attribute] = {"workgroup_attributions": IntegerAttr(0)}
        for key in ("module", "function"):
            if parser.accept_keyword(key):
                parser.expect("(")
                attributes[key] = parser.symbol_ref()
                parser.expect(")")
        ids = blocks[0] + threads[0] + blocks[1] + threads[1] + clusters[0] + clusters[1]
        arguments: list[Any] = [(name, index) for name in ids]
        for space in ("workgroup", "private"):
            if buffers := parse_attributions(parser, space):
                arguments += buffers.named
                if space == "workgroup":
                    attributes["workgroup_attributions"] = IntegerAttr(len(buffers.named))
        if parser.peek_keyword() == "args":
            old = (
                "'args(...)' is from an older MLIR; in MLIR 22 the body uses outer values directly"
            )
            raise parser.op_error(old)
        body = parser.region(arguments)
        return cls(
            [value for group in groups for value in group],
            [TOKEN_TYPE] * is_async,
            cls.definition.complete(parser.attr_dict() | attributes, groups),
            [body],
        )

    def print(self, printer: Printer) -> None:
        ids = self.body.entry.arguments

        def level(word: str, first: int, sizes_at: int, sizes: list[Value]) -> str:
            bound = printer.assignments(ids[sizes_at : sizes_at + 3], sizes)
            return f"{word}({printer.names(ids[first : first + 3])}) in {bound}"

        parts = [spell_async(printer, self)]
        if self.cluster:
            parts.append(level("clusters", 12, 15, self.cluster))
        parts += (level("blocks", 0, 6, self.grid), level("threads", 3, 9, self.block))
        if size := self.dynamic_shared_memory_size:
            parts.append(f"dynamic_shared_memory_size {printer.name(size)}")
        for key in ("module", "function"):
            if name := self.attributes.get(key):
                parts.append(f"{key}({printer.show(name)})")
        printer.write(" " + " ".join(filter(None, parts)))
        printer.write(spell_attributions(printer, "workgroup", self.workgroup_buffers))
        printer.write(spell_attributions(printer, "private", self.private_buffers) + " ")
        printer.region(self.body, arguments=False)
        printer.write(printer.attr_dict(self, {*self.definition.property_keys, *self.discardable}))

    def verify(self) -> None:
        super().verify()
        if not self.body.blocks:
            raise self.invalid("needs a body")
        ids = self.body.entry.arguments[: self.id_count]
        has_buffers = len(self.workgroup_buffers) == self.workgroup_count
        if types_of(ids) != [index] * self.id_count or not has_buffers:
            raise self.invalid("unexpected number of region arguments")
        if self.grid_x.type is not index:
            raise self.invalid(f"sizes must be index, but got '{self.grid_x.type}'")
        check_attributions(self, "workgroup", self.workgroup_buffers)
        check_attributions(self, "private", self.private_buffers)
        for block in self.body.blocks:
            last = block.ops[-1]
            if not last.successors and not isinstance(last, TerminatorOp):
                message = "expected 'gpu.terminator' or a terminator with successors"
                raise last.error(message, self.note("in 'gpu.launch' body region"))


def _parse_level(parser: Parser, word: str) -> tuple[list[Use], list[Use], list[Value]]:
    """`blocks(%x, %y, %z) in (%sx = %a, ...)`, as names of ids, names of sizes, and sizes."""
    start = parser.position
    parser.expect_keyword(word)
    ids = parser.delimited("()", parser.definition_name)
    parser.expect_keyword("in")
    names, sizes = parser.assignments(parser.definition_name)
    if len(ids) != 3 or len(names) != 3:
        raise parser.error(f"'{word}' takes three ids and three sizes", start)
    return ids, names, parser.resolve_all(sizes, index)


class TerminatorOp(Op, name="gpu.terminator", traits=[TERMINATOR, PURE, HasParent("gpu.launch")]):
    """Ends a thread of a `gpu.launch`."""

    format = "attr-dict"


class SizeType(Directive):
    def parse(self, parser: Parser, parsed: Parsed) -> None:
        parsed.types["grid_x"] = parser.type() if parser.accept(":") else index

    def spell(self, printer: Printer, op: Op) -> str:
        type = self.fields[0].read(op).type
        return "" if type is index else f": {printer.show(type)}"


class KernelArguments(Directive):
    def parse(self, parser: Parser, parsed: Parsed) -> None:
        if parser.accept_keyword("args"):
            parser.expect("(")
            pairs = (
                parser.comma_list(lambda: (parser.use(), parser.colon_type()))
                if parser.at("%")
                else []
            )
            if not parser.accept(")"):
                raise parser.expected("')' in argument list")
            parsed.parts["arguments"] = [use for use, _ in pairs]
            parsed.types["arguments"] = [type for _, type in pairs]

    def spell(self, printer: Printer, op: Op) -> str:
        arguments = self.fields[0].read(op)
        return f"args({printer.typed(arguments, ' : ')})" if arguments else ""


class LaunchFuncOp(Launch, name="gpu.launch_func"):
    """Runs the kernel `@module::@kernel` once per thread of a grid."""

    kernel = attribute(SYMBOL_REF)
    arguments, stream = operands(), optional_operand()
    format = """
        custom<AsyncDependencies>() (`<` $stream^ `:` type($stream) `>`)? $kernel
        (`clusters` `in` ` ` `(` $cluster_x^ `,` $cluster_y `,` $cluster_z `)`)?
        `blocks` `in` ` ` `(` $grid_x `,` $grid_y `,` $grid_z `)`
        `threads` `in` ` ` `(` $block_x `,` $block_y `,` $block_z `)` custom<SizeType>($grid_x)
        (`dynamic_shared_memory_size` $dynamic_shared_memory_size^)?
        custom<KernelArguments>($arguments) attr-dict
    """

    def verify_in_context(self, symbols: SymbolTables) -> None:
        container = self.enclosing(Container)
        parent = container if isinstance(container, ModuleOp) else self.enclosing(ModuleOp)
        if parent is None or parent.attributes.get(CONTAINER_MODULE) is None:
            raise self.invalid(
                f"expected the closest surrounding module to have the '{CONTAINER_MODULE}' "
                "attribute"
            )
        if container is not parent or self.parent_op is parent:
            return  # As in MLIR, only the launches of host functions are held to their kernels.
        module_name, *inner = self.kernel.path
        module = symbols.of(parent).get(module_name)
        if module is None:
            raise self.invalid(f"kernel container '{module_name}' is undefined")
        if isinstance(module, BinaryOp):
            return
        if not isinstance(module, GPUModuleOp):
            raise self.invalid(f"kernel module '{module_name}' is undefined")
        kernel = symbols.of(module).get(inner[0]) if len(inner) == 1 else None
        if kernel is None:
            raise self.invalid(f"kernel function '{self.kernel}' is undefined")
        if not isinstance(kernel, FunctionLike | OpaqueOp):
            definition = kernel.note("see the kernel definition here")
            raise self.invalid(f"referenced kernel '{self.kernel}' is not a function", definition)
        if kernel.attributes.get("gpu.kernel") is None:
            raise self.invalid("kernel function is missing the 'gpu.kernel' attribute")
        if isinstance(kernel, GPUFuncOp):
            given, wanted = types_of(self.arguments), kernel.function_type.inputs
            if len(given) != len(wanted):
                raise self.invalid(f"got {len(given)} kernel operands but expected {len(wanted)}")
            for position, type in enumerate(wanted):
                if given[position] is not type:
                    raise self.invalid(f"type of function argument {position} does not match")
