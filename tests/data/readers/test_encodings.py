"""Files as Excel saves them around the world: one encoding for a file, which a model remembers."""

import gzip
import random
import subprocess
import sys
from dataclasses import replace

import pytest

from gbdtlaunch import predict, train
from tests.data.preprocess.support import (
    categories,
    content,
    features,
    in_order,
    noted,
    read,
    replayed,
    with_column,
)
from tests.support import refusal, write

WORDS = {
    "gb18030": "北京 上海 广州 深圳 成都 杭州 电子产品 服装 城市 客户类型",
    "cp950": "台北 高雄 台中 新竹 桃園 功能 電子產品 服裝 城市 客戶類型",
    "cp932": "東京 大阪 名古屋 札幌 はい いいえ パソコン ポイント 都市 顧客区分",
    "cp949": "서울 부산 대구 인천 대전 아니오 전자제품 의류 도시 고객유형",
    "windows-1251": "Москва Казань Омск женат холост нет одежда продукты город возраст",
    "windows-1252": "café Orléans Besançon München Größe Málaga España Tromsø âge Gerät",
}


@pytest.fixture
def short_head(small_splits, monkeypatch):
    """The rows of a small table then lie past the start that is looked at on opening it."""
    monkeypatch.setattr("gbdtlaunch.data.readers.formats.delimited.reader._HEAD_BYTES", 200)
    monkeypatch.setattr("gbdtlaunch.data.readers.formats.delimited.reader._GROWTH", {1: 1})


@pytest.mark.parametrize("encoding", WORDS)
@pytest.mark.parametrize("seed", range(4))
def test_a_code_page_gives_the_dataset_of_utf8(encoding, seed):
    """功 and ポ end in the bytes of a backslash and a bar."""
    *words, first, second = WORDS[encoding].split()
    draw, delimiter = random.Random(seed), ",;|\t"[seed]
    rows = [["y", first, second]]
    rows += [[str(n % 2), draw.choice(words), str(draw.randrange(999))] for n in range(6 * 5**seed)]
    text = "".join(delimiter.join(row) + "\r\n" for row in rows)
    dataset = read(text.encode(encoding))
    assert content(dataset) == content(read(text))
    assert noted(dataset, f"read as {encoding}; --encoding")


@pytest.mark.parametrize("cell", ["café", "Zürich", "São Paulo", "O\u2019Brien", "25°C", "a £ b"])
def test_one_western_word_is_windows_1252(cell):
    text = with_column(["plain", "other", cell] * 9)
    assert cell in categories(read(text.encode("cp1252")))["a"]


@pytest.mark.parametrize("spelling", ["£{}", "{} €", "¥{}"])
def test_a_column_of_money_is_not_taken_for_cyrillic(spelling):
    text = with_column([spelling.format(37 * n) for n in range(300)])
    assert content(read(text.encode("cp1252"))) == content(read(text))


@pytest.mark.parametrize("encoding", WORDS)
@pytest.mark.parametrize("steps", [{}, {"where": "y >= 0"}])
def test_the_first_accent_may_come_late(short_head, encoding, steps):
    text = with_column(['"two\nlines"', "plain"] * 200 + WORDS[encoding].split() * 30)
    dataset = read(gzip.compress(text.encode(encoding)), **steps)
    assert content(dataset) == content(read(text))
    assert noted(dataset, f"read as {encoding}")


def test_each_file_has_its_own_encoding(short_head):
    texts = {name: with_column(["plain"] * 200 + WORDS[name].split()[:4] * 9) for name in WORDS}
    files = [write(text.encode(name), f"{name}.csv") for name, text in texts.items()]
    twins = [write(text, f"{name}-twin.csv") for name, text in texts.items()]
    assert content(in_order([*files, twins[0]])) == content(in_order([*twins, files[0]]))


@pytest.mark.slow
def test_a_late_accent_is_read_alike_on_dask():
    text = with_column(["plain" * 20] * 6000 + WORDS["cp932"].split() * 3)
    dataset = read(text.encode("cp932"), on="dask", workers=1)
    assert content(dataset) == content(read(text))
    assert noted(dataset, "read as cp932")


@pytest.mark.parametrize("plain", [0, 300])
def test_utf8_with_a_stray_byte_is_refused_and_not_garbled(short_head, plain):
    for sound in (3, 300):
        text = with_column(["plain"] * plain + ["café"] * sound).encode() + b"1,caf\xe9\n"
        refused = refusal(read, text)
        assert refused.cause == "the line is not text in utf-8"
        assert refused.place == f"data.csv, line {plain + sound + 2}"


@pytest.mark.parametrize("encoding", ["windows-1252", "windows-1251"])
@pytest.mark.parametrize("rows", [20, 300])
def test_a_code_page_with_a_line_of_utf8_is_refused_and_not_garbled(short_head, encoding, rows):
    words = WORDS[encoding].split()
    text = with_column((words * 30)[:rows]).encode(encoding) + f"1,{words[0]}\n".encode()
    refused = refusal(read, text)
    assert refused.place == f"data.csv, line {rows + 2}"
    assert f"--encoding {encoding}" in refused.remedy
    assert read(text, encoding=encoding).rows == rows + 1


@pytest.mark.parametrize("cells", [["5°C", "2µg"], ["°N", "°W"], ["NESTLÉ®", "Besançon", "Größe"]])
def test_western_signs_are_neither_chinese_nor_utf8(cells):
    assert categories(read(with_column(cells * 5).encode("cp1252")))["a"] == sorted(cells)


def test_a_line_that_the_given_encoding_lacks_is_named():
    assert refusal(read, b"y,a\n0,b\n1,\x81\n", encoding="cp1252").place == "data.csv, line 3"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_unicode_is_read_with_or_without_its_mark(encoding):
    text = with_column(WORDS["gb18030"].split() * 2)
    assert content(read(text.encode(encoding))) == content(read(text))


def test_utf8_does_not_load_the_detector():
    write(with_column(["café", "北京"] * 3))
    code = (
        "import gbdtlaunch, sys; gbdtlaunch.shard('data.csv'); sys.exit('chardet' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_validation_rows_are_in_the_encoding_of_training():
    """Alone, these two characters are not recognised as Chinese."""
    words = [*WORDS["gb18030"].split(), "男", "是"]
    held_out = write(with_column(["男", "男"]).encode("gbk"), "held.csv")
    dataset = read(with_column(words * 3).encode("gbk"), validation=held_out)
    assert [notice for notice in dataset.notices if "read as" in notice] == [
        "The text is read as gb18030; --encoding sets another."
    ]


def test_a_model_reads_later_files_in_the_encoding_of_its_training():
    words = ["男", "是", *WORDS["gb18030"].split()]
    run = train(write(with_column(words * 20).encode("gbk")), rounds=3)
    text = with_column(["男", "是"] * 5)
    later, twin = write(text.encode("gbk"), "later.csv"), write(text, "twin.csv")
    assert predict(run, later).to_dicts() == predict(run, twin).to_dicts()
    assert content(in_order(later, like=run)) == content(in_order(twin, like=run))
    assert in_order(twin, like=run).manifest.encoding.text_encoding == "gb18030"


def test_a_model_of_utf8_files_detects_the_encoding_of_later_ones():
    text = with_column(WORDS["cp949"].split() * 20)
    run = train(write(text), rounds=3)
    later = write(text.encode("cp949"), "later.csv")
    assert predict(run, later).to_dicts() == predict(run, "data.csv").to_dicts()


def test_a_released_model_reads_windows_1252_whatever_the_file_resembles():
    """Before rules 3, a model of Russian files learned their words as Windows-1252 spells them."""
    text = with_column(WORDS["windows-1251"].split() * 3).encode("cp1251")
    dataset = read(text, encoding="cp1252")
    released = replace(dataset.manifest.encoding, rules=2, text_encoding=None)
    dataset.manifest = dataset.manifest.model_copy(update={"encoding": released})
    assert replayed(dataset, "data.csv")[0] == features(dataset)
