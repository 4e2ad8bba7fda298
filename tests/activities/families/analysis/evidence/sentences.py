"""Small results, with model-written sentences about each: the true ones, then the false. All are model-labelled."""

from ditto_activities._families.analysis.evidence._check import Grounds


def table(columns, *rows):
    return {
        "columns": columns.split(),
        "rows": list(map(list, rows)),
        "truncated": False,
        "row_count": len(rows),
    }


def grounds(result, sql="", question="Explain.", notes=()):
    return Grounds(result, question, {"sql": sql}, notes)


GENRES = grounds(
    table(
        "genre tracks avg_price",
        ("Rock", 1297, 0.99),
        ("Latin", 579, 1.04),
        ("Metal", 374, 1.21),
        ("Hip Hop/Rap", 35, 0.95),
    ),
    "SELECT genre, COUNT(*) AS tracks, AVG(price) AS avg_price FROM t WHERE ms > 90000 GROUP BY 1 ORDER BY 2 DESC",
    "Which genres have over 400 tracks?",
)
YEARS = grounds(
    table(
        "year revenue growth_pct",
        (2021, 800.0, None),
        (2022, 1000.0, 25.0),
        (2023, 900.0, -10.0),
        (2024, 1710.0, 90.0),
    ),
    "SELECT year, SUM(total) AS revenue, 100.0 * (a / b - 1) AS growth_pct FROM t GROUP BY 1",
)
MONTHS = grounds(
    table(
        "month region orders",
        ("2024-01", "North", 40),
        ("2024-01", "South", 55),
        ("2024-02", "North", 62),
        ("2024-02", "South", 51),
    ),
    "SELECT month, region, COUNT(*) AS orders FROM t GROUP BY 1, 2",
)
CITIES = grounds(
    table(
        "城市 销售额 订单数 增长率",
        ("北京", 1250000, 320, 0.125),
        ("上海", 980000, 410, -0.04),
        ("广州", 610000, 150, 0.3),
    ),
    "SELECT 城市, SUM(金额) AS 销售额, COUNT(*) AS 订单数, a / b - 1 AS 增长率 FROM t GROUP BY 1",
    "销售额是否超过200万元？",
)
TOP = grounds(
    table("shop sales_eur", ("Pier 39", 600), ("Old Town", 400)),
    "SELECT shop, SUM(x) AS sales_eur FROM t GROUP BY 1 LIMIT 2",
)
CALLS = grounds(
    table("team avg_minutes weight_kg", ("Red", 90.0, 2.5), ("Blue", 120.0, 1.2)),
    "SELECT * FROM t ORDER BY 2",
)
TESTS = grounds({"tests_run": 7, "tests_passed": 5, "tests_failed": 2, "truncated": False})

CASES = {
    "rows": (
        GENRES,
        [
            "Latin has 579 tracks.",
            "Metal: 374.",
            "Rock and Latin have 1,297 and 579 tracks respectively.",
            "With 1,297 tracks, Rock is ahead of Latin (579).",
            "Rock is ahead of Latin with 1,297 tracks.",
            "579 tracks are Latin.",
            "Rock, ahead of Latin, has 1,297 tracks.",
            "Latin is second. It has 579 tracks.",
            "Hip Hop/Rap has only 35.",
            "Rock has 1,297 tracks, more than Latin's 579.",
            "There are 4 genres.",
            "Rock leads, and the next has 579.",
            "Latin有579首。",
            "Rock (1,297), Latin (579) and Metal (374) follow.",
        ],
        [
            "Latin has 374 tracks.",
            "Metal: 579.",
            "Latin and Metal each have 579 tracks.",
            "Rock and Latin have 579 and 1,297 tracks respectively.",
            "With 579 tracks, Rock is ahead of Latin.",
            "374 tracks are Latin.",
            "Latin is second. It has 374 tracks.",
            "Latin has 4 tracks.",
            "Latin has four tracks.",
            "Latin有374首。",
            "Rock (1,297), Latin (374) and Metal (579).",
            "latin has 374 tracks",
            "For Latin, the count is 374.",
            "Latin has about 370 tracks.",
            "There are 5 genres.",
        ],
    ),
    "units": (
        GENRES,
        ["A Metal track costs $1.21 on average.", "Metal's average price is 1.21."],
        [
            "Metal has 35% of them.",
            "Hip Hop/Rap has 35%.",
            "Metal made $374.",
            "Metal's average price is 374.",
            "Metal costs £1.21.",
        ],
    ),
    "measures": (
        CALLS,
        ["Red takes 90 minutes.", "Red takes 1.5 hours.", "Blue weighs 1,200 g.", "Red is the best."],
        [
            "Red takes 90 seconds.",
            "Blue weighs 1.2 tonnes.",
            "Red takes $90.",
        ],
    ),
    "currencies": (
        TOP,
        ["Pier 39 sold €600.", "Old Town sold 400 euros."],
        ["Pier 39 sold $600.", "Pier 39 sold 39."],
    ),
    "ranks": (
        GENRES,
        [
            "Rock has the most tracks.",
            "Metal has the highest average price.",
            "Latin is the second largest genre.",
            "Hip Hop/Rap has the fewest tracks.",
            "Latin is one of the largest.",
            "Latin does not have the most tracks.",
            "Metal ranks third.",
            "Latin has more tracks than Metal.",
            "Metal has fewer tracks than Latin.",
        ],
        [
            "Latin has the most tracks.",
            "Metal has the most tracks.",
            "Latin leads with 579 tracks.",
            "Metal has the fewest tracks.",
            "Metal is the second largest genre by tracks.",
            "Metal has more tracks than Latin.",
            "Rock has fewer tracks than Latin.",
            "The genre with the most tracks is Latin.",
            "Latin ranks third with 579 tracks.",
        ],
    ),
    "derived": (
        GENRES,
        [
            "Rock has 718 more tracks than Latin.",
            "Latin has 718 fewer tracks than Rock.",
            "Rock has 2.2 times as many tracks as Latin.",
            "Rock has more than twice as many tracks as Latin.",
            "Together, Latin and Metal have 953 tracks.",
            "There are 2,285 tracks in total.",
            "Rock accounts for 57% of all tracks.",
            "Rock has over half of all tracks.",
            "Rock has 124% more tracks than Latin.",
            "The top 2 account for 82% of tracks.",
        ],
        [
            "Rock has 728 more tracks than Latin.",
            "Latin has 718 more tracks than Rock.",
            "Latin has twice as many tracks as Metal.",
            "Rock has three times as many tracks as Latin.",
            "There are 2,385 tracks in total.",
            "Latin accounts for 57% of all tracks.",
            "Latin has over half of all tracks.",
            "Rock has 718 more tracks than Metal.",
            "Rock has 718 tracks.",
        ],
    ),
    "limited": (
        TOP,
        ["These shops sold €1,000 in total.", "Together, Pier 39 and Old Town sold €1,000."],
        [
            "Pier 39 accounts for 60% of all sales.",
            "Total sales were €1,000.",
        ],
    ),
    "bounds": (
        GENRES,
        [
            "Rock and Latin each have over 400 tracks.",
            "Metal has fewer than 400 tracks.",
            "Metal does not have over 400 tracks.",
            "Rock has more than 1,000 tracks.",
            "Only tracks longer than 90,000 ms are counted.",
            "Two genres have over 400 tracks.",
        ],
        [
            "Metal has over 400 tracks.",
            "Metal has 400 tracks.",
            "Rock has more than 1,300 tracks.",
            "Every genre has over 100 tracks.",
            "Rock has 90,000 tracks.",
        ],
    ),
    "time": (
        YEARS,
        [
            "Revenue rose 25% in 2022 and fell 10% in 2023.",
            "Revenue fell from $1,000 in 2022 to $900 in 2023.",
            "In 2022 revenue rose from $800 to $1,000.",
            "2023 brought $900, down from $1,000.",
            "Revenue fell in 2023.",
            "Growth was -10% in 2023.",
            "2023 saw a 10% decline.",
            "Revenue peaked in 2024.",
            "Revenue more than doubled from 2021 to 2024.",
            "Revenue fell by $100 in 2023.",
            "Revenue rose from 2021 to 2024.",
            "2023年收入下降10%。",
            "2024年收入最高，为1710。",
        ],
        [
            "Revenue rose 10% in 2023.",
            "Revenue fell 25% in 2022.",
            "Revenue rose from $1,000 in 2022 to $900 in 2023.",
            "Revenue rose in 2023.",
            "Growth was 10% in 2023.",
            "Revenue peaked in 2022.",
            "Revenue grew every year.",
            "Revenue rose by $100 in 2023.",
            "Revenue doubled from 2021 to 2022.",
            "Revenue rose to $900 in 2023.",
            "Revenue was $900 in 2025.",
            "2023年收入增长10%。",
            "2022年收入最高。",
            "Revenue fell from 2021 to 2024.",
        ],
    ),
    "two labels": (
        MONTHS,
        [
            "North had 40 orders in January and 62 in February.",
            "In February 2024, North led with 62 orders.",
            "South had the most orders in January.",
            "North rose in February.",
            "South had 106 orders in total.",
            "2024年2月North有62单。",
        ],
        [
            "North had 40 orders in January and 51 in February.",
            "In January 2024, North led with 40 orders.",
            "South rose in February.",
            "In January, North had more orders than South.",
            "2024年1月North有62单。",
        ],
    ),
    "Chinese": (
        CITIES,
        [
            "北京销售额最高，为125万元。",
            "上海订单数最多，共410单。",
            "上海下降4%。",
            "广州增长30%。",
            "北京比上海多27万元。",
            "北京的销售额约是广州的两倍。",
            "北京、上海的销售额分别为125万元和98万元。",
            "三个城市合计284万元。",
            "北京的销售额没有超过200万元。",
            "北京销售额高于上海。",
            "北京占总销售额的44%。",
        ],
        [
            "上海销售额最高。",
            "上海的销售额为125万元。",
            "上海增长4%。",
            "广州下降30%。",
            "上海比北京多27万元。",
            "北京的销售额是上海的两倍。",
            "北京的销售额为200万元。",
            "北京、上海的销售额分别为98万元和125万元。",
            "北京的销售额超过200万元。",
            "上海销售额高于北京。",
            "北京的订单占320%。",
            "广州增长0.3%。",
            "北京的销售额为320。",
        ],
    ),
    "tests": (
        TESTS,
        ["2 of the 7 tests fail.", "5 tests pass and 2 fail.", "71% of the tests pass."],
        ["7 tests fail.", "2 tests pass."],
    ),
    "constants": (
        grounds(
            table("who total", ("Us", 12.5), ("Goal", 20)),
            "SELECT 'Us' AS who, SUM(x) AS total FROM t UNION ALL SELECT 'Goal', 20",
        ),
        ["The total is 12.5.", "We assume a goal of 20."],
        ["The other total is 20.", "Their total is {/rows/1/1}."],
    ),
    "columns": (
        grounds(
            table(
                "product revenue units_sold",
                ("Trail Boots", 84210.5, 702),
                ("Rain Jacket", 61377.25, 845),
                ("Camp Stove", 42950.0, 513),
                ("Head Lamp", 18420.75, 1228),
                ("Dry Bag", 9310.4, 466),
            ),
            "SELECT * FROM t WHERE year = 2024 LIMIT 5",
        ),
        [
            "Trail Boots is the top product in 2024, with $84,210.50 in revenue from 702 units.",
            "Trail Boots accounts for 38.9% of the top five's revenue.",
            "Rain Jacket 比 Camp Stove 多卖出 332 件。",
        ],
        [
            "Head Lamp earned $1,228.",
            "Dry Bag has the lowest revenue of all products in the catalogue, $9,310.40.",
            "Camp Stove 比 Rain Jacket 多卖出 332 件。",
        ],
    ),
    "series": (
        grounds(
            table(
                "year orders avg_order growth_pct",
                ("2019", 1204, 52.1, None),
                ("2020", 987, 58.4, -18.0),
                ("2021", 1450, 55.75, 46.9),
                ("2022", 1711, 61.2, 18.0),
                ("2023", 1630, 64.9, -4.7),
            ),
            "SELECT COUNT(*) AS orders, ROUND(AVG(total), 2) AS avg_order FROM t",
        ),
        [
            "Orders peaked in 2022 at 1,711 before slipping 4.7% in 2023.",
            "Across 2019–2023 there were 6,982 orders, or about 1,396 a year.",
        ],
        [
            "Orders rose every year from 2019 to 2023.",
            "Orders grew 61.2% in 2022.",
            "Orders doubled between 2019 and 2022.",
        ],
    ),
    "Chinese months": (
        grounds(
            table(
                "月份 销售额 退货率",
                ("2024-01", 1250000, 0.032),
                ("2024-02", 980000, 0.041),
                ("2024-03", 1430000, 0.028),
                ("2024-04", 1385000, 0.035),
                ("2024-05", 1620000, 0.052),
                ("2024-06", 1510000, 0.03),
            ),
            "SELECT 月份, SUM(金额) AS 销售额, AVG(退货) AS 退货率 FROM 订单 GROUP BY 1",
        ),
        ["5月销售额最高，达162万元。", "月均销售额约136万元。", "五月的退货率最高（5.2%）。"],
        ["四月的退货率为5.2%。", "5月销售额为162万美元。"],
    ),
    "totals": (
        grounds(
            table(
                "region channel revenue_cents",
                ("NORTH", "online", 1250075),
                ("NORTH", "store", 830040),
                ("SOUTH", "online", 640000),
                ("SOUTH", "store", 1104550),
                ("WEST", "online", 455025),
                ("WEST", "store", 390010),
            ),
            "SELECT region, channel, SUM(amount_cents) AS revenue_cents FROM s GROUP BY 1,2",
        ),
        [
            "The North brings in $20,801.15 across both channels.",
            "West store is the smallest, at 390,010 cents.",
            "The West trails in both channels, with $4,550.25 online and $3,900.10 in store.",
            "Total revenue is $46,697.",
        ],
        [
            "The North brings in $12,500.75 in total across both channels.",
            "West online is the smallest segment, at $4,550.25.",
            "Total revenue is $12,500.75.",
        ],
    ),
    "one row": (
        grounds(
            table(
                "customers churned churn_rate avg_tenure_months avg_monthly_fee",
                (7043, 1869, 0.26537, 32.37, 64.76),
            ),
            "SELECT * FROM t",
            question="Is churn above 30%?",
        ),
        [
            "Of 7,043 customers, 1,869 churned, a churn rate of 26.5%.",
            "Just over a quarter of customers left.",
            "流失率未超过30%。",
        ],
        [
            "7,043 customers churned.",
            "Average tenure is 64.76 months.",
            "Average tenure is 32.4 years.",
            "More than half of customers churned.",
            "流失率超过了30%。",
        ],
    ),
    "days": (
        grounds(
            table(
                "day signups",
                ("2025-03-01", 140),
                ("2025-03-02", 152),
                ("2025-03-03", 311),
                ("2025-03-04", 298),
                ("2025-03-05", 187),
                ("2025-03-06", 93),
                ("2025-03-07", 176),
            ),
            "SELECT date(ts) AS day, COUNT(*) AS signups FROM u WHERE ts >= '2025-03-01' GROUP BY 1",
        ),
        [
            "The week saw 1,357 signups, an average of 194 per day.",
            "Signups more than doubled from 152 on 2 March to 311 on 3 March.",
            "Daily signups ranged from 93 to 311.",
            "Two days exceeded 250 signups.",
        ],
        [
            "The week saw 311 signups in total.",
            "Signups averaged 187 per day.",
            "Four days exceeded 250 signups.",
            "Daily signups ranged from 140 to 298.",
        ],
    ),
    "metrics": (
        grounds(
            {
                "metrics": [
                    table("flights avg_delay_min cancelled_pct", (48210, 12.64, 1.8)) | {"name": "overall"},
                    table(
                        "carrier flights avg_delay_min",
                        ("Delta", 15400, 7.9),
                        ("United", 13950, 14.2),
                        ("JetBlue", 10110, 21.35),
                        ("Alaska", 8750, -1.6),
                    )
                    | {"name": "by_carrier"},
                ],
                "truncated": False,
            },
            "SELECT carrier, COUNT(*) flights, AVG(delay) avg_delay_min FROM f GROUP BY 1",
        ),
        [
            "JetBlue has the longest average delay, 21.35 minutes.",
            "JetBlue's delay is 8.7 minutes above the overall average.",
        ],
        [
            "Delta's average delay is 12.64 minutes.",
            "The overall average delay is 14.2 minutes.",
            "United has the longest average delay, 14.2 minutes.",
            "JetBlue's average delay is 21.35 hours.",
            "Delta 共有48210个航班。",
        ],
    ),
    "chart": (
        grounds(
            {
                "kind": "bar",
                "x": "species",
                "y": "mean_mass_g",
                "group": None,
                "points": 3,
                "left_out": 2,
                "highest": {"species": "Gentoo", "mean_mass_g": 5076.02},
                "lowest": {"species": "Adelie", "mean_mass_g": 3700.66},
                "data": table(
                    "species mean_mass_g", ("Adelie", 3700.66), ("Chinstrap", 3733.09), ("Gentoo", 5076.02)
                ),
                "truncated": False,
            },
            "SELECT species, AVG(body_mass_g) mean_mass_g FROM p GROUP BY 1",
        ),
        [
            "Gentoo penguins are the heaviest, averaging 5,076 g.",
            "Gentoo average about 5.1 kg.",
            "Gentoo outweigh Chinstrap by 1,343 g.",
            "Gentoo 比 Adelie 重约1375克。",
        ],
        [
            "Chinstrap are the lightest, at 3,733 g.",
            "Gentoo average 5,076 kg.",
            "Adelie 比 Gentoo 重约1375克。",
        ],
    ),
    "cleaning": (
        grounds(
            {
                "table": "contacts",
                "input_rows": 1500,
                "kept_rows": 1412,
                "rejected_rows": 88,
                "changed_rows": 340,
                "changed_cells": 415,
                "reasons": table("reason rows", ("duplicate email", 61), ("invalid date", 27)),
                "changes": table("column changed_cells", ("phone", 290), ("country", 125)),
                "truncated": False,
            },
            "",
        ),
        [
            "About 94% of rows were kept.",
            "The cleaning changed 415 cells in 340 rows, mostly in phone (290).",
            "共1500行，保留1412行，剔除88行。",
        ],
        [
            "1,412 rows were rejected.",
            "88% of rows were kept.",
            "The cleaning changed 340 cells.",
            "All 1,500 rows were kept.",
            "10 rows were rejected.",
            "保留了88行，剔除了1412行。",
        ],
    ),
    "test run": (
        grounds(
            {
                "exit_code": 1,
                "error": None,
                "summary": {
                    "tests": 24,
                    "passed": 20,
                    "failed": 3,
                    "skipped": 1,
                    "cases": [
                        {
                            "name": "test_discount",
                            "passed": False,
                            "status": "failed",
                            "message": "assert 90 == 85",
                        },
                        {
                            "name": "test_tax",
                            "passed": False,
                            "status": "failed",
                            "message": "ZeroDivisionError",
                        },
                        {"name": "test_round_2dp", "passed": False, "status": "failed"},
                    ],
                },
                "stdout": "3 failed, 20 passed, 1 skipped in 0.42s",
                "stderr": "",
                "truncated": False,
            },
            "",
        ),
        [
            "20 of 24 tests passed, 3 failed and 1 was skipped.",
            "Three tests fail, including test_round_2dp.",
            "The pass rate is 83%.",
            "24个测试中有20个通过，3个失败。",
        ],
        [
            "All 24 tests passed.",
            "20 tests failed.",
            "3 tests were skipped.",
            "The pass rate is 95%.",
            "Five tests fail.",
            "3% of the tests failed.",
            "有20个测试失败。",
            "24个测试全部通过。",
        ],
    ),
    "countries": (
        grounds(
            table(
                "country customers total_spent avg_basket",
                ("Germany", 412, 58320.4, 47.15),
                ("Japan", 265, 61044.0, 76.8),
                ("Brazil", 530, 30118.75, 28.42),
                ("United Kingdom", 198, 27455.1, 52.3),
            ),
            "SELECT country, COUNT(DISTINCT id) customers, SUM(t) total_spent, AVG(t) avg_basket FROM o GROUP BY 1",
        ),
        [
            "German customers spent $58,320.40 in total.",
            "The UK has the fewest customers (198).",
            "德国有412名客户，平均每单47.15。",
        ],
        [
            "The UK has 265 customers.",
            "Japanese customers spent $58,320.40.",
            "Total spending across all countries is $61,044.",
            "德国的客户最多，有530人。",
            "巴西的客户比德国少118人。",
        ],
    ),
    "scaled": (
        grounds(
            table(
                "quarter revenue_musd net_income_musd margin",
                ("2023-Q3", 412.5, 31.2, 0.0756),
                ("2023-Q4", 498.1, 55.8, 0.112),
                ("2024-Q1", 376.9, -12.4, -0.0329),
                ("2024-Q2", 441.0, 18.7, 0.0424),
            ),
            "SELECT quarter, revenue_musd, net_income_musd, net_income_musd/revenue_musd AS margin FROM f ORDER BY 1",
        ),
        [
            "Revenue was highest in Q4 2023, at $498.1 million.",
            "Q1 2024 was the only loss-making quarter, with a net loss of $12.4M.",
        ],
        ["Revenue was $498.1 billion in Q4 2023."],
    ),
    "within a year": (
        grounds(
            table(
                "门店 年份 客流量 客单价",
                ("朝阳店", 2023, 86400, 58.5),
                ("朝阳店", 2024, 91200, 61.0),
                ("海淀店", 2023, 102300, 49.8),
                ("海淀店", 2024, 95100, 52.4),
                ("浦东店", 2023, 64000, 72.0),
                ("浦东店", 2024, 80000, 70.5),
            ),
            "SELECT 门店, 年份, SUM(人次) 客流量, AVG(金额) 客单价 FROM t GROUP BY 1,2",
        ),
        ["2024年海淀店客流量最高，为95100人次。"],
        ["2024年朝阳店客流量最高。"],
    ),
    "durations": (
        grounds(
            table(
                "endpoint requests p95_ms error_pct",
                ("/login", 120450, 210, 0.4),
                ("/search", 98012, 845, 2.75),
                ("/checkout", 15230, 1320, 1.1),
                ("/profile", 40871, 95, 0.05),
            ),
            "SELECT endpoint, COUNT(*) requests, p95(ms) p95_ms, 100.0*AVG(status>=500) error_pct FROM l GROUP BY 1",
        ),
        [
            "/checkout is the slowest, with a p95 of 1.32 seconds.",
            "/profile is the fastest at 95 ms and almost never fails (0.05%).",
        ],
        [
            "/search is the slowest, at 845 ms.",
            "/profile served 95 requests.",
            "/checkout is faster than /login.",
        ],
    ),
    "statistics": (
        grounds(
            table(
                "n_sales median_price mean_price max_price pct_over_million",
                (21613, 450000, 540088.14, 7700000, 6.8),
            ),
            "SELECT * FROM t",
        ),
        [
            "The mean exceeds the median by about $90,000, which points to a right skew.",
            "房价中位数为45万，均价约54万。",
        ],
        [
            "The average price is $450,000.",
            "The median exceeds the mean by about $90,000.",
            "房价中位数约为54万。",
        ],
    ),
    "months": (
        grounds(
            {
                "kind": "line",
                "x": "month",
                "y": "temp_c",
                "group": None,
                "points": 6,
                "left_out": 0,
                "highest": {"month": "Jul", "temp_c": 19.4},
                "lowest": {"month": "Jan", "temp_c": -4.2},
                "data": table(
                    "month temp_c",
                    ("Jan", -4.2),
                    ("Mar", 1.5),
                    ("May", 11.8),
                    ("Jul", 19.4),
                    ("Sep", 12.6),
                    ("Nov", 0.9),
                ),
                "truncated": False,
            },
            "SELECT month, AVG(t) temp_c FROM w GROUP BY 1",
        ),
        ["7月气温最高，为19.4度。"],
        ["9月气温为19.4度。"],
    ),
    "labels in the plural": (
        grounds(
            table(
                "region product units",
                ("North", "Laptop", 420),
                ("North", "Phone", 910),
                ("South", "Laptop", 265),
                ("South", "Phone", 1130),
            )
        ),
        ["The North sold 420 laptops.", "The North sold the most laptops, 420.", "Laptops sold 685 units."],
        ["The North sold 910 laptops.", "The South sold the most laptops, 265."],
    ),
    "part of a label as the subject": (
        grounds(
            table("rep sales", ("Jane Peacock", 833.04), ("Margaret Park", 775.4), ("Steve Johnson", 720.16))
        ),
        [
            "Park's sales came to $775.40.",
            "Peacock sold $833.04, against $775.40 and $720.16.",
            "Peacock的销售额比第二名高出57.64美元。",
        ],
        [
            "Park's sales came to $833.04.",
            "Steve Johnson comes out on top with $720.16.",
            "Jane Peacock handles the majority of sales.",
            "Steve Johnson sells better than Jane Peacock.",
        ],
    ),
    "one row against another": (
        GENRES,
        [
            "Latin leads Metal by 205 tracks.",
            "Only 205 tracks separate Latin from Metal.",
            "Metal has fewer tracks than Latin (374 vs 579).",
            "Rock (1,297), Latin (579) and Metal (374) have the most tracks.",
        ],
        [
            "Metal leads Latin by 205 tracks.",
            "Latin leads Metal by 215 tracks.",
            "Metal has fewer tracks than Latin (579 vs 374).",
            "Metal的tracks超过了Latin。",
        ],
    ),
    "loose amounts in Chinese": (
        CITIES,
        ["北京的销售额为120多万元。", "北京和上海贡献了约八成销售额。", "前两名的销售额均超过90万元。"],
        [
            "北京的销售额为110多万元。",
            "北京占全部销售额的七成。",
            "前两名的销售额均超过100万元。",
            "三个城市的销售额均实现正增长。",
        ],
    ),
    "months and their quarters": (
        grounds(
            table("month signups", ("2024-02", 765), ("2024-03", 1040), ("2024-04", 1188), ("2024-05", 1102))
        ),
        [
            "Q2 had 2,290 signups against 1,805 in Q1.",
            "Signups topped 1,000 in each month from March onward.",
            "Signups were between 700 and 1,200.",
            "Signups rose twice.",
        ],
        [
            "Q1 had 2,290 signups.",
            "Signups topped 1,000 in each month.",
            "Signups ranged between 800 and 1,300.",
        ],
    ),
    "a target and a remainder": (
        grounds(
            table("orders avg_order max_order late_pct", (4312, 64.37, 1250.0, 11.8)),
            question="Is the average order above $80?",
        ),
        ["The average order is $15.63 short of $80.", "The other 88.2% were on time."],
        [
            "The average order is $15.63 above $80.",
            "The other 78.2% were on time.",
            "The average order is worth $1,250.",
            "A typical order fetches $80.",
        ],
    ),
    "a loss, and a column in thousands": (
        grounds(
            table(
                "quarter profit margin_pct sales_k_usd",
                ("2023-Q3", -5960, -2.0, 298.5),
                ("2023-Q4", 48624, 12.0, 405.2),
            )
        ),
        ["Full-year profit was $42,664.", "Q4 sales were $405,200.", "Q3's margin was -2%."],
        ["Profit exceeded $50,000 in Q4.", "Q4 sales were $405.20.", "Q3's margin was 2%."],
    ),
    "rates that are better when low": (
        grounds(table("plan churn_rate", ("Basic", 0.214), ("Standard", 0.126), ("Premium", 0.058))),
        ["Basic has the worst churn, at 21.4%.", "Premium does better than Basic."],
        ["Standard has the worst churn, at 12.6%."],
    ),
    "an average from a total in cents": (
        grounds(
            table("method payments amount_cents", ("card", 912, 4587250), ("bank transfer", 58, 2210000))
        ),
        ["The average bank transfer is about $381.", "Amounts were divided by 100."],
        ["The average bank transfer is about $38,103."],
    ),
    "an echo that a value would round to": (
        grounds(
            table(
                "year visitors yoy_pct",
                (2021, 804750, 57.06),
                (2022, 1633200, 102.95),
                (2023, 1598100, -2.15),
            ),
            question="Did we hit 2 million?",
        ),
        [
            "We welcomed 1.6 million visitors in 2023.",
            "2023年骤降2.15%。",
            "2022 set the record with 1,633,200.",
        ],
        [
            "We welcomed 2 million visitors in 2023.",
            "Visitors plummeted 57% in 2021.",
            "2023 set the record with 1,598,100.",
            "2023 is number one, at 1,598,100.",
        ],
    ),
    "two rows that share a label": (
        grounds(
            table(
                "门店 期间 营业额",
                ("朝阳店", "上半年", 3860000),
                ("朝阳店", "下半年", 4420000),
                ("丰台店", "上半年", 1380000),
                ("丰台店", "下半年", 1725000),
            )
        ),
        ["朝阳店下半年比上半年多56万元。", "丰台店下半年比上半年增长25%。"],
        ["朝阳店上半年比下半年多56万元。"],
    ),
    "a count is no duration": (
        grounds(table("playlist tracks total_hours", ("Music", 3290, 243.8), ("Shows", 213, 139.19))),
        ["Shows runs for 139 hours."],
        ["Shows runs for 213 hours."],
    ),
}
