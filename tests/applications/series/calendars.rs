//! Dates in several columns, and forecasts that follow the data's own calendar.

use super::{SMALL, date, edited, field, predict, scores, train, with_field};
use crate::scratch::{Scratch, csv, noise, parsed};

/// The times of the forecasts from each row of a series with these `times`.
fn forecast(scratch: &Scratch, run: &str, times: impl Iterator<Item = String>) -> Vec<[String; 2]> {
    let rows = times
        .enumerate()
        .map(|(step, time)| format!("A,{time},{}\n", noise(0, step, 0)));
    scratch.write(
        "table.csv",
        format!("unique_id,ds,y\n{}", String::from_iter(rows)),
    );
    let printed = scratch
        .succeeds(&format!("train table.csv --horizon 2 --out {run} {SMALL}"))
        .err;
    assert!(!printed.contains("gap"), "{printed}");
    let rows = parsed(&scratch.succeeds(&format!("predict {run} table.csv")).out);
    Vec::from_iter(
        rows[1..]
            .chunks(2)
            .map(|pair| [pair[0][2].clone(), pair[1][2].clone()]),
    )
}

#[test]
fn a_forecast_is_dated_as_the_later_rows_are() {
    let scratch = Scratch::new("refrain-series");
    // The year 2021 began on a Friday.
    let weekdays = || {
        (0..150)
            .filter(|day| ![1, 2].contains(&(day % 7)))
            .map(date)
    };
    let hours = weekdays()
        .take(30)
        .flat_map(|day| (9..17).map(move |hour| format!("{day} {hour:02}:00:00")));
    let months = (0..63).map(|month| {
        let hours = 1 + usize::from((3..10).contains(&(month % 12)));
        format!(
            "{}-{:02}-01 00:00:00+0{hours}:00",
            2001 + month / 12,
            month % 12 + 1
        )
    });
    let spring = (0..96).map(|hour| {
        let (local, offset) = if hour < 50 { (hour, 5) } else { (hour + 1, 4) };
        format!(
            "2021-03-{}T{:02}:00:00-0{offset}:00",
            12 + local / 24,
            local % 24
        )
    });
    let firsts = || {
        jiff::civil::date(2018, 1, 1)
            .series(jiff::Span::new().months(1))
            .take(43)
    };
    let weekday = |date: jiff::civil::Date, step: i8| {
        let mut days = date.series(jiff::Span::new().days(step));
        days.find(|day| day.weekday().to_monday_zero_offset() < 5)
            .unwrap()
            .to_string()
    };
    let halves =
        firsts().flat_map(|first| [first + jiff::Span::new().days(14), first.last_of_month()]);
    let all: [Vec<String>; 7] = [
        firsts().map(|first| weekday(first, 1)).collect(),
        firsts()
            .map(|first| weekday(first.last_of_month(), -1))
            .collect(),
        halves.map(|date| date.to_string()).collect(),
        weekdays().collect(),
        hours.collect(),
        months.chain(["2006-04-01 00:00:00+02:00".into()]).collect(),
        spring.collect(),
    ];
    for (index, times) in all.iter().enumerate() {
        let given = &times[..times.len() - 2];
        let found = forecast(&scratch, &format!("run{index}"), given.iter().cloned());
        assert_eq!(found, Vec::from_iter(times[1..].windows(2)));
        let pairs = 2 * given.len() - 3;
        assert_eq!(
            scores(&scratch, &format!("run{index} table.csv"))["count"],
            pairs
        );
    }
}

#[test]
fn a_date_may_be_split_over_columns_that_spaces_set_off() {
    let scratch = with_field();
    let flags = "--test-after 2021-05-01";
    train(&scratch, "run", csv(&field()), flags);
    let split = edited(|rows| rows[0][1] = "Year Mnth Day".into())
        .replace("2021-", "2021 ")
        .replace(',', "  ");
    let split = (1..=5).fold(split, |text, month| {
        text.replace(&format!("2021 0{month}-"), &format!("2021 {month} "))
    });
    train(&scratch, "split", format!(" 46.8\n{split}"), flags);
    let expected = predict(&scratch, csv(&field()), "");
    assert_eq!(predict(&scratch, split, ""), expected);
    for data in ["field.csv", "table.csv"] {
        assert_eq!(
            parsed(&scratch.succeeds(&format!("predict split {data}")).out),
            expected
        );
    }
}
