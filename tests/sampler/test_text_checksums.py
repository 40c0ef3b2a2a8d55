"""Checksums of the sampled code identify a kernel that has no build id."""
import pytest

from support.process import get_output

DIFFERS = "differs from the code that ran"


def convert_leaves(converter, dump, kernel, *options):
    messages = converter.convert_dump(dump, "-k", kernel, "-f", "folded", *options)
    return {stack[1]: count for stack, count in converter.read_folded_stacks().items()}, messages


@pytest.mark.parametrize("flags, mode", [
    ((), "exact"), ((), "loose"), (("-pie", "-fpie"), "exact"),
    (("-Wl,-z,noseparate-code",), "exact"), (("-Wl,-z,max-page-size=0x200000",), "exact"),
], ids=["exact", "loose", "relocated", "headers-in-text", "hole-in-range"])
def test_only_profiled_kernel_converts(converter, build_kernel, flags, mode):
    kernel = build_kernel(*flags)
    dump = get_output(kernel, 0, mode).encode()
    leaves, messages = convert_leaves(converter, dump, kernel)
    assert leaves == {"parse_request": 197, "flush_cache": 1} and "unchecked" not in messages
    assert DIFFERS in converter.expect_failure(dump, "-k", build_kernel(*flags, "-DEXCHANGED"))


@pytest.mark.parametrize("flags", [(), ("-Wl,-z,noseparate-code",)], ids=["separate", "shared"])
def test_stripped_kernel_matches(converter, build_kernel, flags):
    kernel, stripped = build_kernel(*flags), converter.directory / "stripped"
    get_output("strip", kernel, "-o", stripped)
    _, messages = convert_leaves(converter, get_output(kernel, 0).encode(), stripped)
    assert "is stripped" in messages and "unchecked" not in messages


def test_patched_kernel_converts_with_stated_option(converter, build_kernel):
    kernel = build_kernel()
    dump = get_output(kernel, 0, "patch").encode()
    assert "use --patched-code" in converter.expect_failure(dump, "-k", kernel)
    leaves, messages = convert_leaves(converter, dump, kernel, "--patched-code")
    assert leaves == {"parse_request": 197, "flush_cache": 1} and "unchecked" in messages
