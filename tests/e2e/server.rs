//! An HTTP server on loopback that answers as a test tells it to, and remembers what it was sent.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone)]
pub struct Seen {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    pub peer: SocketAddr,
    /// 0 until it is answered.
    pub status: u16,
}

#[derive(Default)]
pub struct Answer {
    pub status: u16,
    pub location: Option<String>,
    pub body: String,
}

impl From<u16> for Answer {
    fn from(status: u16) -> Self {
        Self { status, ..Self::default() }
    }
}

pub struct Server {
    pub url: String,
    listener: Arc<tiny_http::Server>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    /// `answer` gets each request with its number, from 0, and may take its time.
    pub fn new<A: Into<Answer>>(answer: impl Fn(usize, &Seen) -> A + Send + Sync + 'static) -> Self {
        let listener = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let (seen, answer) = (Arc::new(Mutex::new(Vec::<Seen>::new())), Arc::new(answer));
        let server = Self {
            url: format!("http://{}", listener.server_addr()),
            listener: listener.clone(),
            seen: seen.clone(),
        };
        std::thread::spawn(move || {
            for (number, mut request) in listener.incoming_requests().enumerate() {
                let mut body = String::new();
                let _ = request.as_reader().read_to_string(&mut body);
                let headers = request
                    .headers()
                    .iter()
                    .map(|header| (header.field.to_string().to_lowercase(), header.value.to_string()));
                let (path, peer) = (request.url().to_owned(), *request.remote_addr().unwrap());
                let received = Seen { path, headers: headers.collect(), body, peer, status: 0 };
                seen.lock().push(received.clone());
                let (seen, answer) = (seen.clone(), answer.clone());
                std::thread::spawn(move || {
                    let Answer { status, location, body } = answer(number, &received).into();
                    seen.lock()[number].status = status;
                    let mut response = tiny_http::Response::from_string(body).with_status_code(status);
                    if let Some(location) = location {
                        response.add_header(tiny_http::Header::from_bytes("location", location).unwrap());
                    }
                    let _ = request.respond(response);
                });
            }
        });
        server
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    /// The lines of the requests that got a 200, in the order of their arrival.
    pub fn accepted(&self) -> Vec<String> {
        let accepted = self.seen().into_iter().filter(|request| request.status == 200);
        accepted.flat_map(|request| request.body.lines().map(String::from).collect::<Vec<_>>()).collect()
    }

    /// An entry of `sinks` that posts here. `allow` and `beside` add to the stage, each with a leading comma.
    pub fn sink(&self, name: &str, allow: &str, beside: &str) -> String {
        let url = &self.url;
        format!(
            "  {name}: {{ http_probe: {{ url: '{url}/rows' }}, allow: {{ hosts: ['{url}']{allow} }}{beside} }}\n"
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.listener.unblock();
    }
}
