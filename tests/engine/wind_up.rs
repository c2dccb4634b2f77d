//! `pid`, `ramp` and `integral` never wind up, and start again from where their signal is.

use crate::rig::*;

fn driven(rule: &str, rest: &str) -> Rig {
    let speed = format!("rule = '{rule}'\nmin = 0\nmax = 100\nsafe = 0");
    Rig::running(&plant(&speed, &format!("{TARGET}{rest}")), "target", 50.0)
}

#[test]
fn nothing_winds_up_at_a_limit_however_far_downstream() {
    let error = "target - meter.Reading.flow";
    for (rule, rest) in [
        ("pid(target, meter.Reading.flow, ki = 10)".to_owned(), String::new()),
        (format!("integral(10 * ({error}))"), String::new()),
        (format!("0.1 * ({error}) + 10 * integral({error})"), String::new()),
        (format!("50 - 10 * integral(-({error}))"), String::new()),
        (format!("clamp(integral({error}) / 0.1, 0, 100)"), String::new()),
        ("2 * inner".to_owned(), "[signal.inner]\nrule = 'pid(target, meter.Reading.flow, ki = 5)'".to_owned()),
    ] {
        let mut rig = driven(&rule, &rest);
        rig.run(ms(5000));
        assert_eq!(rig.speed(), 100, "{rule}");
        rig.feed(READING, 100);
        rig.run(ms(50));
        assert!(rig.speed() < 85, "{rule} is still at {}", rig.speed());
    }
}

#[test]
fn a_ramp_does_not_run_on_past_a_limit() {
    for (rule, rest) in [("ramp(target * 100, 100)", ""), ("inner", "[signal.inner]\nrule = 'ramp(target * 100, 100)'")]
    {
        let mut rig = driven(rule, rest);
        rig.run(ms(5000));
        rig.keep("target", 0.0);
        rig.run(ms(200));
        assert_near(rig.speed().into(), 80.0, 1.0);
    }
}

#[test]
fn a_change_from_manual_to_automatic_is_bumpless() {
    let settings = "[signal.auto]\ninitial = 0\n[signal.manual]\ninitial = 30\n";
    let pid = "pid(target, meter.Reading.flow, kp = 1, ki = 1, min = 0, max = 100)";
    for (rule, rest) in [
        (format!("if(auto, {pid}, manual)"), settings.to_owned()),
        ("if(auto, inner, manual)".to_owned(), format!("{settings}[signal.inner]\nrule = '{pid}'")),
    ] {
        let mut rig = driven(&rule, &rest);
        rig.assert_steady(30, 2000);
        rig.set(BOB, "auto", 1.0).unwrap();
        let speeds = rig.speeds_over(200);
        assert!(speeds[0] == 30 && speeds.is_sorted() && (39..=41).contains(&rig.speed()), "{rule}: {speeds:?}");
    }
}

#[test]
fn after_a_stop_the_output_starts_from_its_safe_value() {
    for (rule, rest) in [
        ("ramp(target, 100)", ""),
        ("2 * ramp(target / 2, 50)", ""),
        ("pid(target, meter.Reading.flow, ki = 2)", ""),
        ("integral(2 * target)", ""),
        ("inner", "[signal.inner]\nrule = 'ramp(target, 100)'"),
        ("inner + meter.Reading.flow", "[signal.inner]\nrule = 'ramp(goal, 100)'\n[signal.goal]\ninitial = 50"),
    ] {
        let rule = format!("{rule}{}", if rest.contains("goal") { " + 0 * target" } else { "" });
        let mut rig = driven(&rule, rest);
        rig.run(ms(400));
        assert!(rig.speed() > 30, "{rule}");
        rig.hang();
        rig.estop();
        rig.run(ms(2000));
        rig.reset().unwrap();
        rig.release(ALICE);
        rig.keep("target", 50.0);
        let speeds = rig.speeds_over(100);
        assert!(speeds[0] == 0 && (9..=10).contains(&rig.speed()), "{rule}: {speeds:?}");
    }
}

#[test]
fn a_ramp_restarts_from_where_it_is_told_to() {
    let mut rig = Rig::new(&plant("rule = 'ramp(target, 10, from = meter.Reading.flow)'\nsafe = 0", TARGET));
    rig.feed(READING, 700);
    rig.run(ms(5));
    rig.keep("target", 0.0);
    assert_eq!(rig.speeds_over(10), [700, 700]);
}

#[test]
fn a_proportional_controller_acts_in_the_first_cycle() {
    let mut rig = Rig::new(&plant("rule = 'pid(target, meter.Reading.flow, kp = 2)'\nsafe = 0", TARGET));
    rig.keep("target", 10.0);
    assert_eq!(rig.speeds_over(5), [20]);
}

#[test]
fn a_ramp_takes_over_from_a_held_value() {
    let mut rig = Rig::running(&plant("rule = 'ramp(target, 100)'\non-loss = 'hold'", TARGET), "target", 50.0);
    rig.run(ms(1000));
    rig.hang();
    rig.release(ALICE);
    rig.assert_steady(50, 100);
    rig.keep("target", 100.0);
    rig.run(ms(105));
    assert_eq!(rig.speed(), 60);
}
