"""Writes the test workbooks. It needs Debian's python3-openpyxl and python3-xlsxwriter."""
import datetime

import openpyxl
import xlsxwriter

TITLE = "Heat meter"
HEADER = ["Name", "Address", "Type", "Multiplier", "Unit", "Range"]
# A pair is a value and its number format.
ROWS = [
    ["as text", "0", "S16", "0.1", "V"],
    ["rounded by format", (1, "0.00"), "U16", (0.001, "0.00"), "A"],
    ["like a thousand", 2, "U16", 1.234],
    ["unit in format", 3, "U16", None, (0.01, '0.00" bar"')],
    ["percent", 4, "U16", None, (0.001, "0.0%")],
    ["merged a", 5, "S16", 0.1, "K"],
    ["merged b", 6],
    ["two registers", 7, "U32"],
    [None, 8],
    ["hidden", 9, "U16"],
    ["rich text", 10, "U16", None, "0.1Hz"],
    ["range as date", 11, "U16", None, None, (datetime.date(2025, 1, 10), "m-d")],
    ["formula", "=B15+1", "U16"],
]
FIRST = 4
MERGED = ["A1:F1", "C9:C10", "D9:D10", "E9:E10", "A11:A12", "C11:C12"]
HIDDEN = 13


def cells():
    yield 1, 1, TITLE, None
    for number, row in enumerate([HEADER] + ROWS, FIRST - 1):
        for column, cell in enumerate(row, 1):
            if cell is not None:
                yield (number, column, *(cell if isinstance(cell, tuple) else (cell, None)))


def with_openpyxl():
    book = openpyxl.Workbook()
    book.active.title = "About"
    book.active["A1"] = "Revision 2"
    sheet = book.create_sheet("Input registers")
    for row, column, value, number_format in cells():
        sheet.cell(row, column, value).number_format = number_format or "General"
    for span in MERGED:
        sheet.merge_cells(span)
    sheet.row_dimensions[HIDDEN].hidden = True
    sheet["A4"].comment = openpyxl.comments.Comment("Checked", "")
    book.save("openpyxl.xlsx")


def with_xlsxwriter():
    book = xlsxwriter.Workbook("xlsxwriter.xlsx")
    book.add_worksheet("About").write("A1", "Revision 2")
    sheet = book.add_worksheet("Input registers")
    for span in MERGED:
        sheet.merge_range(span, "", book.add_format())
    for row, column, value, number_format in cells():
        sheet.write(row - 1, column - 1, value, book.add_format({"num_format": number_format or "General"}))
    sheet.write_rich_string("E14", "0.", book.add_format({"bold": True}), "1Hz")
    sheet.set_row(HIDDEN - 1, options={"hidden": True})
    sheet.write_comment("A4", "Checked")
    other = book.add_worksheet("Holding registers")
    other.write_row("A1", ["Name", "Address"])
    other.write_row("A2", ["first", 0])
    other.write("A3", "saved formula")
    other.write_formula("B3", "=B2+1", None, 1)
    book.close()


with_openpyxl()
with_xlsxwriter()
