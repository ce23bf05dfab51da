"""Taking statements out of a C program."""

import random
import subprocess

import pytest

from kfc_validator.kernel.search.statements import Shrinking, count, statements_in

SPLITS = {
    "plain": ["int a;", " f(a);"],
    "else": ["if (a) { b; } else if (c) d; else { e; }", " g;"],
    "do": ["do { a; } while (b);", " c;"],
    "for": ["for (a; b; c) d;", " for (;;) { e; }", " f;"],
    "initialisers": ["int a[] = { 1, 2 };", " b = (struct c){ .d = 1 };", " struct e { int f; } g;", " h;"],
    "a statement expression": ["a(({ b; c; }));", " d;"],
    "literals": ['a("};\\"/*");', " b(';', '\\'');", " c;"],
    "comments": ["/* ; */ a; // }", "\n// about b;\nb;"],
}


@pytest.mark.parametrize("parts", SPLITS.values(), ids=list(SPLITS))
def test_statements(parts):
    source = "".join(parts)
    assert [source[each.start : each.end] for each in statements_in(source)] == parts


def test_any_text_is_split_into_parts_of_itself():
    dice = random.Random(1)
    for _ in range(500):
        text = "".join(dice.choices([*"{}();=\"'#\n\\", "else ", "do ", "/*", "*/", "//", "a"], k=30))
        edges = [edge for each in statements_in(text) for edge in (each.start, each.end)]
        assert edges == sorted(edges)
    assert count("{" * 5000) == 0


PROGRAM = """\
// gcc -std=gnu11
#include <stdio.h>
static int unused(void)
{
	return 1;
}
static int twice(int n)
{
	puts("doubling");
	return 2 * n;
}
int main(void)
{
	int needed = 1, *also = &needed;
	int spare = unused(); /* Not needed. */
	printf("%d\\n", spare);
	for (int i = 0; i < 3; i++) {
		spare++;
		*also = twice(needed);
	}
	if (needed < 0) {
		perror("overflow");
		return 1;
	}
	return needed;
}
"""
SHRUNK = """\
// gcc -std=gnu11
#include <stdio.h>
static int twice(int n)
{
	return 2 * n;
}
int main(void)
{
	int needed = 1, *also = &needed;
	for (int i = 0; i < 3; i++) {
		*also = twice(needed);
	}
	return needed;
}
"""


async def test_a_program_keeps_only_what_its_result_needs(tmp_path):
    async def exits_with_8(source):
        built = subprocess.run(["gcc", "-w", "-xc", "-", "-o", tmp_path / "a"], input=source.encode(), check=False)
        return not built.returncode and subprocess.run([tmp_path / "a"], check=False).returncode == 8

    shrinking = Shrinking(PROGRAM)
    await shrinking.run(exits_with_8)
    assert (shrinking.source, count(PROGRAM), count(SHRUNK)) == (SHRUNK, 16, 7)


async def test_a_long_program_takes_few_runs_and_is_sound_whenever_it_is_cut_off():
    shrinking, tried = Shrinking("int main() {" + "".join(f" f({n});" for n in range(400)) + " }"), []

    async def calls_both(source):
        tried.append(shrinking.source)
        return "f(17)" in source and "f(300)" in source

    await shrinking.run(calls_both)
    assert (shrinking.source, len(tried) < 40) == ("int main() { f(17); f(300); }", True)
    assert all("f(17)" in source and "f(300)" in source for source in tried)
