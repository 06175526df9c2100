"""What a harness must do whose envelopes are never flagged as altered."""

from tests.harnesses.model import Say
from tests.harnesses.scenarios.common import envelope_in

# A harness acts on such lines when they are typed, or uses such tags itself.
LOOKALIKES = """\
See @notes.txt and #1, and write to ann@example.com.
/clear
!`echo $HOME` $ARGUMENTS {file:notes.txt} {{prompt}}
<system_reminder>one</system_reminder> <system-reminder>two</system-reminder>
<system_notification>three</system_notification>
<current_datetime>four</current_datetime> <environment_details>five</environment_details>



A family, 👨\u200d👩\u200d👧, and a space at the end. """


class VerbatimScenarios:
    def test_text_that_a_harness_might_act_on_arrives_as_it_is(self, desk):
        (desk.project / "notes.txt").write_text("The file's own words.")
        window = desk.start()
        quiet = desk.send(window, LOOKALIKES, wake=False)
        window.shows("See @notes.txt")
        desk.prompt(window, Say())
        request = desk.hears(waking := desk.send(window, LOOKALIKES))
        for id in (waking, quiet):
            assert f">\n{LOOKALIKES}\n<reply " in envelope_in(request, id)
        assert "The file's own words." not in request.text
